"""Beginning the due commands of actions that have limits, which they may share."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from semel.core.flow import OWN_LIMIT, QUEUES
from semel.core.record import Record
from semel.store import due, policy
from semel.store.allowance import Allowance
from semel.store.beginning import Starter
from semel.store.database import Batch
from semel.store.ops import Want
from semel.store.queues import Queue, Queues
from semel.store.session import Session

# While most of what is read is held back, each page is twice as long as the last, up to this.
_FIRST_PAGE_ROWS, _LAST_PAGE_ROWS = 32, 2_048


class _Candidate(NamedTuple):
    # Higher priorities go first. Within one, each action and each queue has a start in turn.
    order: tuple[float, int, float]
    action: _Action
    record: Record
    values: dict[str, Any]
    key: str | None
    queue: Queue | None


async def claim(session: Session, starter: Starter, wants: Sequence[Want]) -> None:
    op, allowance = starter.op, Allowance(session.tx, starter.op.app)
    actions, candidates = [], []
    for want in wants:
        if await allowance.lock(want.action, want.limits) and not await _paused(starter, want):
            actions.append(action := _Action(session, starter, allowance, want))
            candidates += await action.candidates()
    if candidates and not await starter.may_start(wants):
        return
    candidates.sort(key=lambda candidate: candidate.order)
    for rank, of_one_priority in groupby(candidates, lambda candidate: candidate.order[0]):
        if any(
            a.has_queued_one_that_could_start() or a.may_have_more_above(-rank) for a in actions
        ):
            # Lower priorities must not take its place. The next claim finds it.
            op.has_more.update(candidate.record.action for candidate in of_one_priority)
        else:
            for candidate in of_one_priority:
                await candidate.action.consider(candidate)
    await starter.write()
    await allowance.write()
    for action in actions:
        await action.finish()
    # One that got all it asked for is asked again at once, so that the claim shares a commit with
    # the outcomes of quick handlers.
    begun = Counter(record.action for record, _ in op.begun)
    for want in wants:
        if begun[want.action] < want.most:
            op.throttled |= allowance.in_the_way(want.limits)


async def _paused(starter: Starter, want: Want) -> bool:
    """The outcome that has just freed a place may also have paused the action."""
    tx, app = starter.session.tx, starter.op.app
    return bool(want.terms.pause_after) and await policy.is_paused(tx, app, want.action)


class _Action:
    """One action's part in a claim."""

    def __init__(self, session: Session, starter: Starter, allowance: Allowance, want: Want):
        self._session, self._starter, self._allowance = session, starter, allowance
        self._want, self._app = want, starter.op.app
        self._per = [limit for limit in want.limits if limit.per is not None]
        self._queues = Queues(session.tx, self._app, want.action, session.now)
        self._left = want.most
        self._held_back: list[tuple[int, str]] = []
        self._new_keys: list[tuple[int, str | None]] = []
        self._unread_priority = -math.inf  # the highest that a command past the page may have
        self._fresh_went_on = False  # a command that was in no queue was not held back

    async def candidates(self) -> list[_Candidate]:
        want, tx, now = self._want, self._session.tx, self._session.now
        if not (room := self._allowance.room(want.limits, want.most)):
            return []
        if want.keys is not None:  # one caller's own commands, which are too few to need queues
            most = len(want.keys) if self._per else room
            fresh = await due.lock_among(tx, self._app, want.action, want.keys, now, most)
        else:
            fresh = await due.lock(tx, self._app, want.action, want.priorities, now, room)
            if len(fresh) == room:
                self._unread_priority = min(record.priority for record in fresh)
        found = await self._line(fresh, None)
        if want.has_queues and want.keys is None:
            found += await self._from_queues(room)
        await self._allowance.read(self._per, (candidate.key for candidate in found))
        await self._queues.read(candidate.key for candidate in found if candidate.key)
        return found

    async def _line(
        self, records: list[Record], queue: Queue | None, *, owed: bool = False
    ) -> list[_Candidate]:
        want, found = self._want, []
        for place, record in enumerate(await self._session.readable(records)):
            if (values := self._starter.decoded(want, record)) is not None:
                since = queue.served_at if queue else max(record.due_at or 0.0, want.served_at)
                order = (-math.inf if owed else -record.priority, place, since)
                key = want.limit_key and want.limit_key(values)
                found.append(_Candidate(order, self, record, values, key, queue))
        return found

    async def _from_queues(self, room: int) -> list[_Candidate]:
        allowance, queues, now = self._allowance, self._queues, self._session.now
        # A queue that only waits for a place under `concurrency` stays open. There is at most one
        # for each place that is taken, so this page reaches past them.
        page = room + allowance.places_in(self._per)
        opened = await queues.lock_open(self._want.priorities, page)
        await allowance.read(self._per, (queue.key for queue in opened))
        ready = []
        for queue in opened:
            if allowance.room(self._per, 1, queue.key):
                ready.append(queue)
            elif len(opened) == page or allowance.opens_at(self._per, queue.key):
                queue.opens_at = now  # behind the others
                queues.changed[queue.key] = queue
        op = self._starter.op
        if ready or any(allowance.opens_at(self._per, queue.key) for queue in opened):
            op.has_more.add(self._want.action)
        elif opened:
            op.throttled[QUEUES + self._want.action] = None
        found, share = [], -(-room // max(len(ready), 1))
        for queue in ready[:room]:
            owed, heads = await queues.lock_heads(
                queue, allowance.room(self._per, share, queue.key)
            )
            # Lower priorities wait for their own turn, as commands in no queue may go before them.
            heads = [head for head in heads if head.priority >= min(self._want.priorities)]
            found += await self._line(owed, queue, owed=True) + await self._line(heads, queue)
        return found

    async def consider(self, candidate: _Candidate) -> None:
        order, _, record, values, key, queue = candidate
        want, allowance = self._want, self._allowance
        if key is not None and self._must_wait(key, queue):
            if queue is None or queue.key != key:
                self._held_back.append((record.seq, key))
            return
        self._fresh_went_on |= queue is None
        if not allowance.room(want.limits, self._left):
            return
        if key != record.limit_key:  # it was corrected, or accepted by other code
            self._new_keys.append((record.seq, key))
            record.limit_key = key
        if await self._starter.start(want, record, values):
            self._left -= 1
            allowance.spend(want.limits, key, record.id)
            if queue is not None:
                self._queues.note_start(queue, was_owed=order[0] == -math.inf)
            else:
                self._starter.op.served_at[want.action] = self._session.now

    def _must_wait(self, key: str, queue: Queue | None) -> bool:
        """A command does not overtake those that its value has in a queue."""
        is_behind = queue is None and self._want.keys is None and self._queues.exists(key)
        return is_behind or not self._allowance.room(self._per, 1, key)

    def has_queued_one_that_could_start(self) -> bool:
        """Whether a command was held back only so that it joins its value's queue."""
        allowance = self._allowance
        has_room = (allowance.room(self._per, 1, key) for _, key in self._held_back)
        return any(has_room) and bool(allowance.room(self._want.limits, self._left))

    def may_have_more_above(self, priority: float) -> bool:
        """Whether commands that were held back have kept others of a higher one off the page."""
        if not self._held_back or self._unread_priority <= priority:
            return False
        return bool(self._allowance.room(self._want.limits, self._left))

    async def finish(self) -> None:
        op, action, queues = self._starter.op, self._want.action, self._queues
        if self._new_keys or self._held_back or queues.changed:
            await self._session.flush()
        await self._session.tx.run(
            "UPDATE semel_commands SET limit_key = batch.key FROM batch"
            " WHERE semel_commands.seq = batch.seq",
            batch=Batch("seq int8, key text", self._new_keys),
        )
        if self._want.keys is not None:
            if self._held_back and self._left == self._want.most:
                op.throttled[OWN_LIMIT + action] = None
            return
        if self._held_back:
            op.has_more.add(action)
            await queues.hold_back(self._held_back)
            if not self._fresh_went_on:
                await self._hold_back_more()
        for queue in queues.changed.values():
            queue.opens_at = self._allowance.opens_at(self._per, queue.key) or queue.opens_at
        await queues.write()

    async def _hold_back_more(self) -> None:
        """A whole page was held back, so clear the way for what is behind, reading only keys."""
        tx, now, most = self._session.tx, self._session.now, _FIRST_PAGE_ROWS
        while most <= _LAST_PAGE_ROWS:
            found = await tx.rows(
                f"SELECT seq, limit_key FROM semel_commands {due.DUE}",
                *(self._app, self._want.action, "", self._want.priorities[0], now, most),
            )
            keys = {key for _, key in found if key}
            await self._allowance.read(self._per, keys)
            await self._queues.read(keys)
            waiting = {key for key in keys if self._must_wait(key, None)}
            held_back = [(seq, key) for seq, key in found if key in waiting]
            await self._queues.hold_back(held_back)
            if 2 * len(held_back) < most:
                return
            most *= 2
