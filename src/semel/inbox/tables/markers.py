"""Markers tell a standby which messages and replies it must not handle again. Each is a command.

All of one peer's markers share a lane, so only the oldest is ever tried, however many wait behind
it for a peer that is down. Its handler sends the waiting ones too, in one batch.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

from semel.core.intake import Draft, new_record
from semel.core.limits import ATTEMPTS
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.core.terms import Terms
from semel.inbox.tables.peers import PeerGroup
from semel.kernel import BY_STATE, Tx, select_commands

ACTION = "semel.marker"
# It is declared as a workflow, so it takes no slot from replies and is never in doubt.
TERMS = Terms(workflow=True, max_attempts=ATTEMPTS)
# In `Facts.door` of a message and of everything below it: its platform, dedupe key and topic.
ORIGIN = "inbox"
# In `Facts.door` of a command that a peer has sent markers about.
RECEIVED = "markers"


def following(
    record: Record, peer_group: PeerGroup, now: float, new_id: Callable[[], str]
) -> list[Record]:
    """The markers to send now that this command has entered its present state."""
    origin = record.facts.door.get(ORIGIN)
    if origin is None or record.facts.silent or record.app != peer_group.app:
        return []
    is_reply = record.parent is not None
    if record.state not in ((State.SUCCEEDED, State.IN_DOUBT) if is_reply else FINISHED):
        return []
    if record.state == State.IN_DOUBT and record.terms.resend:
        return []  # it would rather be sent again there than not at all
    platform, dedupe_key, topic = origin
    marker = {
        "platform": platform,
        "dedupeKey": dedupe_key,
        "topic": topic,
        "action": record.action,
        "replyKey": record.key if is_reply else None,
        "state": record.state,
        "epoch": peer_group.epoch,
    }
    return addressed(record.app, peer_group.trusted, marker, now, new_id)


def addressed(
    app: str,
    peers: Iterable[str],
    marker: dict[str, Any] | None,
    now: float,
    new_id: Callable[[], str],
) -> list[Record]:
    """A command for each peer. One with no marker sends an empty batch, to announce our epoch."""
    records = []
    for peer in peers:
        command, args = new_id(), Payload(json.dumps({"peer": peer, "marker": marker}))
        record = new_record(Draft(command, app, ACTION, command, args, TERMS, lane=lane(peer)), now)
        record.facts.silent = True
        records.append(record)
    return records


def lane(peer: str) -> str:
    return f"semel.peer/{peer}"


_HEAD = (
    "/*by semel_lane_head*/ WHERE app = ? AND lane = ? AND lane_role = 'head'"
    " AND state <> 'succeeded'"
)
_QUEUED = "/*by semel_lane_queue*/ WHERE app = ? AND lane = ? AND lane_role = 'queued'"


async def oldest_unsent(tx: Tx, app: str, peer: str, most: int) -> list[Record]:
    head = await select_commands(tx, _HEAD, app, lane(peer))
    rest = f"{_QUEUED} ORDER BY app, lane, seq LIMIT ?"
    return head + await select_commands(tx, rest, app, lane(peer), most - len(head))


async def count_unsent(tx: Tx, app: str, peer: str) -> int:
    count = "SELECT count(*) FROM semel_commands"
    return sum([await tx.value(f"{count} {part}", app, lane(peer)) for part in (_HEAD, _QUEUED)])


_RUNNING_OR_WAITING = (
    ("semel_live", "live = 1 AND state = 'running'"),
    ("semel_by_state", f"{BY_STATE} AND state IN ('pending', 'held')"),
)


async def count_unmarked(tx: Tx, app: str) -> int:
    """Messages and replies that are waiting or under way, and so have markers yet to queue."""
    count = 0
    for index, condition in _RUNNING_OR_WAITING:
        count += await tx.value(
            f"SELECT count(*) FROM semel_commands /*by {index}*/"
            f" WHERE app = ? AND {condition} AND origin = ?",
            *(app, ORIGIN),
        )
    return count


async def unfinished(tx: Tx, app: str, most: int) -> list[tuple[str, str]]:
    """The actions and keys of messages. Running ones count, as their worker may have frozen."""
    found: list[tuple[str, str]] = []
    for index, condition in _RUNNING_OR_WAITING:
        rows = await tx.rows(
            f"SELECT action, key FROM semel_commands /*by {index}*/"
            f" WHERE app = ? AND {condition} AND origin = ? AND parent IS NULL"
            " ORDER BY seq DESC LIMIT ?",  # the newest are those to be redelivered
            *(app, ORIGIN, most - len(found)),
        )
        found += [(action, key) for action, key in rows]
    return found
