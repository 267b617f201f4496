"""One write transaction's view of the ledger: load, change in memory, and flush.

Flushing writes whatever differs from what was loaded, and then everything that follows from it:
undoing, hooks, doors' callbacks, parked workflows, lanes and pauses. No caller has to remember
those.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from semel.core import attempts, budgets
from semel.core.derive import head_its_lane
from semel.core.encrypted import is_encrypted
from semel.core.errors import InvalidInput, NotAllowed, no_such_command
from semel.core.intake import Draft, new_record
from semel.core.limits import storable
from semel.core.payload import Payload
from semel.core.record import WRITTEN_COLUMNS, Line, Record
from semel.core.terms import FOR_EVER_SECONDS, Terms
from semel.host import Host
from semel.store import lanes, pause_after, rows, undoing
from semel.store.database import Blocked, Tx
from semel.store.policy import Policy
from semel.store.policy import current as current_policy
from semel.store.spending import Spending

log = logging.getLogger("semel")

HOOK_TERMS = Terms(window=FOR_EVER_SECONDS, max_attempts=10)
_LANE_ROLE = WRITTEN_COLUMNS.index("lane_role")


@dataclass(slots=True)
class _Loaded:
    """A locked record, and what the database held for it when it was last read or written."""

    record: Record
    row: tuple[Any, ...]
    state: str
    result: str | None
    # A command that has had a plain life stores no history, since its row implies it. These are
    # the implied lines, which must be stored ahead of the first line that is added.
    implied_lines: list[Line]


class Session:
    # When this transaction was begun, by the monotonic clock. `Ledger` sets it in those it opens.
    tried_at: float
    made_due_with_priority = False
    lacks_a_key = False  # so it must begin nothing, as it may be unable to read what it needs
    _spending: Spending | None = None

    def __init__(self, tx: Tx, now: float, policy: Policy, host: Host) -> None:
        self.tx = tx
        self.now = now
        self.policy = policy
        self.host = host
        self.written: dict[str, Record] = {}
        self.made_due = False
        self.after_commit: list[Callable[[], object]] = []
        self._loaded: dict[str, _Loaded] = {}
        self._lanes: set[tuple[str, str]] = set()
        self._hooks: list[Record] = []
        self._watched: dict[str, Record] = {}  # changed state, and doors have yet to be told
        self._waiters: set[str] = set()
        self._for_undoing: list[tuple[Record, bool]] = []  # each with whether it headed its lane
        self._outcomes: list[tuple[Record, bool]] = []

    @property
    def spending(self) -> Spending:
        if self._spending is None:
            self._spending = Spending(self.tx, self.now)
        return self._spending

    async def load(self, ids: Iterable[str]) -> dict[str, Record]:
        """Lock these commands. Those that do not exist, or cannot be read, are left out."""
        ids = list(ids)
        if missing := [command for command in ids if command not in self._loaded]:
            await self.adopt_all(await rows.by_ids(self.tx, missing, lock=True))
        return {command: self._loaded[command].record for command in ids if command in self._loaded}

    def has_loaded(self, command: str) -> bool:
        """If so, plain SQL must not change its row, as a flush would write the loaded copy."""
        return command in self._loaded

    def subject(self) -> str | None:
        """Whom the commands that it has locked are about."""
        return next(filter(None, (each.record.subject for each in self._loaded.values())), None)

    async def get(self, command: str) -> Record:
        found = await self.load([storable(command)])
        if found:
            return found[command]
        for record in await rows.by_ids(self.tx, [storable(command)]):
            raise NotAllowed(
                f"{record.action} {record.key!r} cannot be changed: {record.unreadable} in its row"
            )
        raise no_such_command(command)

    async def readable(self, records: Iterable[Record]) -> list[Record]:
        """The locked records that can be decoded. The rest are set aside, to hold up no others."""
        found = []
        for record in records:
            if not record.unreadable:
                found.append(record)
                continue
            if not record.set_aside:
                about = {"action": record.action, "key": record.key}
                log.error("%s %r is set aside: %s", *about.values(), record.unreadable, extra=about)
            await rows.set_aside(self.tx, record, self.now)
        return found

    async def adopt_all(self, records: Iterable[Record]) -> list[Record]:
        return [self.adopt(record) for record in await self.readable(records)]

    def adopt(self, record: Record) -> Record:
        """Track a record that this transaction has read with a lock."""
        if record.id not in self._loaded:
            implied_lines = [] if record.lines else record.implied_story()
            self._loaded[record.id] = _Loaded(
                record, record.row(), record.state, record.result, implied_lines
            )
        return self._loaded[record.id].record

    async def accept(self, drafts: Sequence[Draft]) -> list[Record]:
        """The command under each draft's key. It is new if it has the draft's id.

        Raises `InvalidInput`, with nothing written, if a cap does not let one of them be accepted.
        """
        parents = await self.load({draft.parent for draft in drafts if draft.parent})
        records = [new_record(d, self.now, parents.get(d.parent or "")) for d in drafts]
        if charged := [record for record in records if budgets.is_charged_at_once(record)]:
            for refusal in (await self.spending.accept(charged, all_or_none=True)).values():
                raise InvalidInput(refusal)
        return await self.insert(records)

    async def insert(self, records: Sequence[Record]) -> list[Record]:
        """Insert each record whose key is free; for any other, return the one that has the key."""
        for record in records:
            record.lines = len(record.new_lines or ())
        count = await rows.insert_if_key_is_free(self.tx, [record.row() for record in records])
        holders = list(records) if count == len(records) else await self.holders(records)
        history: list[tuple[Any, ...]] = []
        for record, holder in zip(records, holders, strict=True):
            # If an earlier commit's answer was lost, the row is already ours. Writing its history
            # and hooks again does no harm, as both inserts skip what exists.
            if holder.id == record.id:
                history += _numbered(record, 0, record.new_lines or [])
                record.story, record.new_lines = record.new_lines, None
                self._note_change(record, None)
        await rows.append_history(self.tx, history)
        return holders

    async def holders(self, records: Sequence[Record | Draft]) -> list[Record]:
        identities = [(record.app, record.action, record.key) for record in records]
        found = await rows.by_keys(self.tx, identities)
        if any(identity not in found for identity in identities):
            raise Blocked("a key was pruned just as it was repeated")
        return [found[identity] for identity in identities]

    async def flush(self) -> None:
        while True:
            await self._write_changes()
            if self._for_undoing:
                await self._follow_with_undoing()
                continue
            while self._watched:
                watched, self._watched = list(self._watched.values()), {}
                for extension, part in self.policy.watchers:
                    await extension.on_state_change(self, part, watched)
            if self._hooks:
                hooks, self._hooks = self._hooks, []
                await self.insert(hooks)
            if self._spending is not None and (with_room := await self._spending.flush()):
                for record in await self.adopt_all(await rows.lock_unless_held(self.tx, with_room)):
                    budgets.wake(record, self.now)
                continue
            if self._outcomes:
                outcomes, self._outcomes = self._outcomes, []
                if await pause_after.count_outcomes(self.tx, outcomes, self.now):
                    self.policy = await current_policy(self.tx)
            if self._waiters:
                waiters, self._waiters = self._waiters, set()
                for workflow in (await self.load(sorted(waiters))).values():
                    attempts.wake(workflow, self.now)
            elif self._lanes:
                await self._advance_lanes()
            else:
                return

    def advance_at_flush(self, touched: Iterable[tuple[str, str]]) -> None:
        """Advance these lanes (app and name) too: their rows were written by direct SQL."""
        self._lanes.update(touched)

    def leave_lanes_to_workers(self) -> None:
        """For a caller's own transaction, which may stay open too long to hold a lane's lock."""
        self._lanes.clear()

    async def _write_changes(self) -> None:
        changed: list[tuple[Any, ...]] = []
        history: list[tuple[Any, ...]] = []
        for loaded in self._loaded.values():
            record = loaded.record
            if not record.new_lines and record.row() == loaded.row:
                continue
            if record.facts.costs or record.facts.charges or record.facts.short_of:
                self.spending.settle(record)
            lines = loaded.implied_lines + (record.new_lines or [])
            history += _numbered(record, record.lines, lines)
            record.lines += len(lines)
            record.new_lines, loaded.implied_lines = None, []
            if (record.state, record.result) != (loaded.state, loaded.result):
                self._wake_waiters(record)
            if undoing.follows_from(self.policy, record, loaded.state, lines):
                self._for_undoing.append((record, loaded.row[_LANE_ROLE] == "head"))
            self._note_change(record, loaded.state)
            loaded.row, loaded.state, loaded.result = record.row(), record.state, record.result
            changed.append(loaded.row)
        if changed:
            await rows.update_locked(self.tx, changed)
            await rows.append_history(self.tx, history)

    async def _follow_with_undoing(self) -> None:
        changed, self._for_undoing = self._for_undoing, []
        for record, headed in sorted(changed, key=lambda pair: pair[0].seq):  # parents first
            await undoing.follow(self, record, headed_its_lane=headed)

    def _wake_waiters(self, record: Record) -> None:
        if record.facts.waiters and (record.settled or record.state == "in_doubt"):
            self._waiters.update(record.facts.waiters)
            record.facts.waiters = []

    def _note_change(self, record: Record, former_state: str | None) -> None:
        self.written[record.id] = record
        self.made_due |= record.due_at is not None or record.check_at is not None
        if record.priority and record.due_at is not None:
            self.made_due_with_priority = True
        if record.lane is not None and record.lane_role != "head":
            self._lanes.add((record.app, record.lane))
        if record.known_outcome is not None and record.terms.pause_after:
            self._outcomes.append((record, record.known_outcome))
        record.known_outcome = None
        held_anew, record.held_anew = record.held_anew and record.state == "held", False
        if record.state != former_state or held_anew:
            if self.policy.watchers and record.facts.door:
                self._watched[record.id] = record
            for hook in self.policy.hooks(record.app, record.action, record.state):
                if not record.facts.silent:
                    self._hooks.append(self._hook_command(hook, record))

    def _hook_command(self, hook: str, about: Record) -> Record:
        args = {
            "command": about.id,
            "state": about.state,
            "version": about.version,
            "reason": None if is_encrypted(about.reason) else about.reason,
        }
        key, payload = f"{about.id}/{about.version}", Payload(json.dumps(args))
        draft = Draft(self.host.new_id(), about.app, hook, key, payload, HOOK_TERMS)
        draft.subject, draft.trace = about.subject, about.trace
        return new_record(draft, self.now)

    async def _advance_lanes(self) -> None:
        touched, self._lanes = sorted(self._lanes), set()
        for record in (await self.load(await lanes.next_heads(self.tx, touched))).values():
            assert record.lane is not None
            if record.lane_role == "queued":
                head_its_lane(record, self.now)
                self._lanes.discard((record.app, record.lane))
            else:  # it left the lane while we waited for its row
                self._lanes.add((record.app, record.lane))


def _numbered(record: Record, already: int, lines: list[Line]) -> list[tuple[Any, ...]]:
    return [(record.id, number, *line) for number, line in enumerate(lines, already + 1)]
