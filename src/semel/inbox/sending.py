"""Sending markers to a peer. A repeat is harmless, so every failure only means "later"."""

from __future__ import annotations

import json
import logging
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field

from semel import kernel
from semel.core.checks import confirm
from semel.core.durations import backoff_seconds
from semel.core.limits import checked_name
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.core.signals import Refused, Retry
from semel.inbox import history
from semel.inbox.message import dig
from semel.inbox.tables import markers, peers
from semel.inbox.tables.peers import Peer, PeerGroup
from semel.kernel import Context, Declaration, Definition, Session, Tx, context_state, describe

if TYPE_CHECKING:
    from semel.kernel import Binding, Engine

log = logging.getLogger("semel")

PATH = "/api/message-marker"
BATCH_MARKERS = 500
_TIMEOUT_SECONDS = 10.0
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15.0
_ANSWER_BYTES = 4096
_SHARED_CHARS = 1024 * 1024  # of messages and replies in one batch, before they are escaped again

Name = Annotated[str, AfterValidator(lambda name: checked_name(name, "it"))]
Epoch = Annotated[int, Field(ge=0, le=1_000_000_000)]


class Undelivered(Exception):
    """The peer did not take a batch."""


def marker_action(binding: Binding) -> Definition:
    down: set[str] = set()

    async def send(ctx: Context, peer: str, marker: dict[str, Any] | None) -> None:
        """Tells a standby that a message or a reply is done with."""
        try:
            await send_batch(binding.current(), peer, sender=context_state(ctx).record.id)
        except Undelivered as error:
            if peer not in down:
                log.warning("peer %s takes no markers, so they wait: %r", peer, str(error))
            down.add(peer)
            pause = min(backoff_seconds(ctx.attempt, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            raise Retry(str(error), after=pause) from None
        if peer in down:
            log.warning("peer %s takes markers again", peer)
            down.discard(peer)

    return Definition(markers.ACTION, send, Declaration(markers.TERMS))


async def send_batch(engine: Engine, name: str, sender: str | None = None) -> bool:
    """Send the oldest markers, and record their commands as succeeded. Says if more may wait.

    `sender` is the command whose handler calls this. The executor records its outcome.
    """

    async def read(tx: Tx) -> tuple[PeerGroup, str, list[Record], list[Any]]:
        peer_group = await peers.load(tx)
        waiting = await markers.oldest_unsent(tx, peer_group.app or "", name, BATCH_MARKERS)
        if waiting and (why := engine.ledger.why_unreadable()):
            raise Undelivered(f"only a process with the ledger's keys can send them: {why}")
        found = [json.loads(record.args or "")["marker"] for record in waiting]
        if peer_group.shares_history:
            found = await _with_content(tx, engine, peer_group.app or "", found)
        return peer_group, await peers.private_key(tx), waiting, found

    peer_group, private_key, waiting, found = await engine.ledger.read(read)
    if (peer := peer_group.trusted.get(name)) is None:
        raise Refused(f"The peer {name} has been revoked.")
    has_more = len(waiting) == BATCH_MARKERS or len(found) < len(waiting)
    if waiting := waiting[: len(found)]:
        batch = {"markers": [marker for marker in found if marker is not None]}
        await post(peer_group, peer, private_key, batch, _TIMEOUT_SECONDS)

    async def settle(session: Session) -> None:
        for record in (await session.load(others)).values():
            if record.state not in FINISHED:
                confirm(record, Payload("null"), None, "Taken in a batch.", actor, session.now)

    actor = f"peer:{name}"
    if others := [record.id for record in waiting if record.id != sender]:
        await engine.ledger.transact(settle, repeatable=True)
    return has_more


async def _with_content(tx: Tx, engine: Engine, app: str, found: list[Any]) -> list[Any]:
    """As many of the markers as fit a batch, with their messages and replies.

    These are read only now, so that no marker keeps a copy of what is later pruned or erased.
    """
    size = 0
    for start in range(0, len(found), history.ROWS_AT_A_TIME):
        some = {
            place: (app, marker["action"], marker["replyKey"] or marker["dedupeKey"])
            for place, marker in enumerate(found[start : start + history.ROWS_AT_A_TIME], start)
            if marker is not None and marker["topic"] is not None
        }
        records = await kernel.commands_by_key(tx, list(some.values())) if some else {}
        for place, identity in some.items():
            if (record := records.get(identity)) is None or not _is_shared(record, found[place]):
                continue
            if data := history.data_of(engine, record):
                if (size := size + len(data)) > _SHARED_CHARS:
                    return found[:place]
                content = {"at": record.created_at, "subject": record.subject, "data": data}
                found[place]["content"] = content
    return found


def _is_shared(record: Record, marker: dict[str, Any]) -> bool:
    is_done = marker["state"] == State.SUCCEEDED and not record.terms.workflow
    return marker["replyKey"] is None or is_done


async def post(
    peer_group: PeerGroup, peer: Peer, private_key: str, more: dict[str, Any], seconds: float
) -> Any:
    """Send a batch that holds `more`, and return the peer's answer."""
    import aiohttp

    from semel.inbox import signing

    batch = {"to": peer.public_key, "app": peer_group.app, "epoch": peer_group.epoch}
    batch |= {"demoted": peer_group.demoted, **more}
    body = json.dumps(batch, separators=(",", ":"), ensure_ascii=False).encode()
    headers = signing.signed_headers(body, private_key, peer_group.public_key)
    try:
        async with aiohttp.request(
            "POST",
            peer.address + PATH,
            data=body,
            headers=headers,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=seconds),
        ) as response:
            text = b""
            while len(text) < _ANSWER_BYTES and (part := await response.content.readany()):
                text += part
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Undelivered(describe(error)) from None
    try:
        answer = json.loads(text[:_ANSWER_BYTES])
    except (ValueError, RecursionError):
        answer = None
    # Any web server at a mistyped address may say 200, so the answer must be a peer's.
    if response.status != 200 or dig(answer, "settled") is None:
        detail = dig(answer, "detail") or "which is not a peer's answer"
        raise Undelivered(f"{peer.address} answered {response.status}, {detail}")
    return answer
