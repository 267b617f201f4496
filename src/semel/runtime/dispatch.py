"""The worker's loop: see what is due, and share the free slots fairly between actions."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Container

from semel.core.errors import Error
from semel.core.flow import OWN_LIMIT, QUEUES, Limit
from semel.loops import call_on, settle
from semel.runtime.checking import Checker
from semel.runtime.costs import pricing
from semel.runtime.definition import Definition
from semel.runtime.turns import Due, Turn, Turns
from semel.runtime.worker import Worker
from semel.store import claiming
from semel.store.claiming import Agenda
from semel.store.ops import Claim, Want
from semel.store.watching import SLOWEST_POLL_SECONDS

log = logging.getLogger("semel")

_FIRST_POLL_SECONDS = 0.02
# While claims come back full, the agenda is only read this often.
_AGENDA_KEEPS_SECONDS = 0.05
# On an overloaded machine, reading it and doing its chores take longer than that. Claims then get
# as long as those took, up to this, or most of the loop's time would begin nothing.
_AGENDA_KEEPS_AT_MOST_SECONDS = 1.0
# How soon to look again when another worker holds all of a limit's `concurrency`.
_CROWDED_SECONDS = 0.05
# For how long claims lock what they read, after one that did not has come to nothing.
_RIVAL_SECONDS = 5.0


def _may_be_kept(agenda: Agenda) -> bool:
    """Whether a claim can do without it: a queue that stays closed meanwhile is in nobody's way."""
    opens_in = (wait for levels in agenda.queues_in.values() for wait in levels.values())
    return not agenda.by_priority and all(wait > _AGENDA_KEEPS_SECONDS for wait in opens_in)


class Dispatcher:
    def __init__(self, worker: Worker) -> None:
        self.checker = Checker(worker)
        self._task: asyncio.Task[None] | None = None
        self._checked_last: set[str] = set()  # limits whose attempts have the next turn
        self._worker = worker
        self._hinted = False
        self._only_due: tuple[str | None, float] = (None, 0.0)  # and when the agenda was last read
        self._priorities_seen = 0  # `commits_with_priority` at that time
        self._with_queues: Container[str] = ()
        self._turns = Turns()
        self._served_at: dict[str, float] = {}  # see `Want`
        self._checks_taken: dict[str, float] = {}  # when, by action
        self._woken_meanwhile = False
        self._rivals_until = 0.0

    def start(self) -> None:
        worker = self._worker
        worker.ledger.on_due.append(lambda: call_on(worker.loop, self._hint))
        worker.ledger.listen()
        self._task = worker.spawn(self._run())

    def stop(self) -> None:
        for task in (self._task, *self.checker.tasks):
            if task is not None:
                task.cancel()

    async def _run(self) -> None:
        worker = self._worker
        pause = _FIRST_POLL_SECONDS
        while worker.accepting:
            try:
                progressed, next_in = await self._round()
            except Exception as error:
                if not isinstance(error, Error):
                    log.exception("looking for work failed")
                progressed, next_in = False, SLOWEST_POLL_SECONDS
            pause = _FIRST_POLL_SECONDS if progressed else min(pause * 1.5, SLOWEST_POLL_SECONDS)
            await self._worker.wakeup.wait(min(pause, next_in))

    async def _round(self) -> tuple[bool, float]:
        """Whether anything was begun, and the seconds until something more is due."""
        worker = self._worker
        await worker.app.make_ready()
        actions = worker.app.by_stored_name
        if self._hinted and await self._claim_without_agenda(actions):
            return True, _FIRST_POLL_SECONDS
        self._priorities_seen, was_full = worker.ledger.commits_with_priority, not worker.free_slots
        began_at = worker.host.monotonic()
        agenda = await worker.ledger.peek(
            lambda tx: claiming.agenda(tx, worker.registry.name, list(actions))
        )
        read_at = worker.host.monotonic()
        if not worker.accepting or read_at >= worker.lease.valid_until:
            return False, SLOWEST_POLL_SECONDS
        if was_full and worker.free_slots and self._has_new_priorities():
            return False, 0.0  # the slot may have come free after a command that the agenda lacks
        due, self._with_queues = self._due(agenda, actions), agenda.queues_in
        only = None if len(due) > 1 else next(iter(due), self._only_due[0])
        self._only_due = (only if _may_be_kept(agenda) else None, read_at)
        no_room = (n for n in due if actions[n].terms.workflow and worker.room_for(actions[n]) <= 0)
        worker.room.crowd_out({actions[name].name: max(due[name]) for name in no_room})
        progressed = await self._do_chores(agenda, actions)
        took = min(worker.host.monotonic() - began_at, _AGENDA_KEEPS_AT_MOST_SECONDS)
        progressed |= await self._fill_slots(due, actions, seconds=took)
        now = worker.host.monotonic()
        later = [*agenda.begin_in.values(), *agenda.check_in.values(), agenda.review_in or 0.0]
        for levels in (*agenda.by_priority.values(), *agenda.queues_in.values()):
            later += levels.values()
        later += [
            at - now
            for at in (*worker.no_attempt_before.values(), *worker.no_check_before.values())
        ]
        return progressed, min((wait for wait in later if wait > 0), default=SLOWEST_POLL_SECONDS)

    def _due(self, agenda: Agenda, actions: dict[str, Definition]) -> Due:
        """What this worker could begin now, as far as it knows the limits."""
        worker, due = self._worker, Due()
        for name in agenda.begin_in | agenda.queues_in:
            if worker.registry.keys_to_begin(name) == [] or self._in_the_way(name, actions[name]):
                continue
            if worker.is_held(actions[name]):
                continue
            waits = list(agenda.by_priority.get(name, {0: agenda.begin_in.get(name, 1.0)}).items())
            if worker.no_attempt_before.get(QUEUES + name, 0.0) <= worker.host.monotonic():
                waits += agenda.queues_in.get(name, {}).items()
            if levels := {p: -wait for p, wait in sorted(waits, reverse=True) if wait <= 0}:
                due[name] = levels
        return due

    def _in_the_way(self, name: str, action: Definition, *, for_checks: bool = False) -> list[str]:
        worker = self._worker
        until = worker.no_check_before if for_checks else worker.no_attempt_before
        if not until:
            return []
        names = (OWN_LIMIT + name, *(limit.name for limit in action.declared.limits))
        return [limit for limit in names if until.get(limit, 0.0) > worker.host.monotonic()]

    def _hint(self) -> None:
        """Something has just become due."""
        self._hinted = True
        self._worker.wakeup.set()

    async def _claim_without_agenda(self, actions: dict[str, Definition]) -> bool:
        """Save a read: if only one action has had work lately, the new work is likely its own."""
        self._hinted = False
        worker, now = self._worker, self._worker.host.monotonic()
        name, read_at = self._only_due
        if name is None or now - read_at > _AGENDA_KEEPS_SECONDS or self._has_new_priorities():
            return False
        if self._in_the_way(name, actions[name]) or worker.is_held(actions[name]):
            return False
        if worker.starved or not worker.accepting or now >= worker.lease.valid_until:
            return False
        return await self._fill_slots({name: {0: 0.0}}, actions, expects_few=True)

    def _has_new_priorities(self) -> bool:
        return self._priorities_seen != self._worker.ledger.commits_with_priority

    async def _fill_slots(
        self,
        due: Due,
        actions: dict[str, Definition],
        *,
        seconds: float = 0.0,
        expects_few: bool = False,
    ) -> bool:
        worker, progressed = self._worker, False
        stale_at = worker.host.monotonic() + max(seconds, _AGENDA_KEEPS_SECONDS)
        while due and worker.accepting and worker.host.monotonic() < worker.lease.valid_until:
            if (left := stale_at - worker.host.monotonic()) <= 0:
                self._worker.wakeup.set()
                return progressed
            if with_room := {name: due[name] for name in due if worker.room_for(actions[name]) > 0}:
                turn = self._turns.next(with_room)
                progressed |= await self._take(turn, due, actions, expects_few and not progressed)
            elif all(actions[name].terms.workflow for name in due):
                break  # their steps may fall due before any of them ends
            else:
                worker.starved = True
                await self._worker.wakeup.wait(left)
                self._woken_meanwhile = True
            if self._has_new_priorities():
                stale_at = 0.0
        worker.starved = False
        if self._woken_meanwhile:  # the wakeup that we took may have been for other work
            self._woken_meanwhile = False
            self._worker.wakeup.set()
        return progressed

    async def _take(
        self, turn: Turn, due: Due, actions: dict[str, Definition], expects_few: bool
    ) -> bool:
        """Whether anything was begun. What has run out, or is at its limit, leaves `due`."""
        worker, wants = self._worker, self._share_slots(turn, actions)
        places_freed = worker.places_freed
        op, begun = await self._claim(wants, actions, expects_few)
        self._wait_for_limits(worker.no_attempt_before, op.throttled, places_freed)
        if op.has_more:  # among them may be queues that the agenda does not have
            self._woken_meanwhile = True
        had_turn = []
        for want in wants:
            name, count = want.action, begun[want.action]
            if count < want.most and name not in op.has_more:
                due[name] = {p: due[name][p] for p in due[name] if p not in want.priorities}
            if count or not any(limit.name in op.throttled for limit in want.limits):
                had_turn.append(name)
            for limit in want.limits:
                # While a rate or our own checks hold an attempt back, it keeps its turn.
                if count or not (op.throttled.get(limit.name) or self._is_checking(limit, actions)):
                    self._checked_last.discard(limit.name)
        self._turns.note(turn, had_turn, len(op.begun) if op.error is None else 0)
        for name in list(due):
            names = (OWN_LIMIT + name, *(limit.name for limit in actions[name].declared.limits))
            if not due[name] or (op.throttled and not op.throttled.keys().isdisjoint(names)):
                del due[name]
        return any(begun.values())

    def _wait_for_limits(
        self, until: dict[str, float], throttled: dict[str, float | None], places_freed: int
    ) -> None:
        worker = self._worker
        for name, wait in throttled.items():
            if wait is not None or places_freed == worker.places_freed:
                until[name] = worker.host.monotonic() + (wait or _CROWDED_SECONDS)

    def _is_checking(self, limit: Limit, actions: dict[str, Definition]) -> bool:
        under_way = self.checker.under_way
        return any(under_way[name] and limit in actions[name].limits(name) for name in under_way)

    async def _do_chores(self, agenda: Agenda, actions: dict[str, Definition]) -> bool:
        worker = self._worker
        reviewed = agenda.review_in is not None and agenda.review_in <= 0
        if reviewed:
            await worker.ledger.transact(
                lambda session: claiming.review_due(session, worker.registry.name), repeatable=True
            )
        # Attempts wait for these writes, so all the checks that no limit counts share one.
        unlimited = {}
        for name in sorted(agenda.check_in, key=lambda name: self._checks_taken.get(name, 0.0)):
            if agenda.check_in[name] <= 0 and self._may_check(name, agenda, actions):
                if actions[name].is_limited:
                    await self._take_limited_checks(name, actions[name])
                else:
                    unlimited[name] = actions[name]
        await self.checker.ask_due(unlimited)
        return reviewed

    async def _take_limited_checks(self, name: str, action: Definition) -> None:
        worker, places_freed = self._worker, self._worker.places_freed
        for asked, throttled in (await self.checker.ask_due({name: action})).values():
            self._wait_for_limits(worker.no_check_before, throttled, places_freed)
            if asked:
                self._checks_taken[name] = worker.host.monotonic()
                self._checked_last.update(limit.name for limit in action.limits(name))

    def _may_check(self, name: str, agenda: Agenda, actions: dict[str, Definition]) -> bool:
        """Checks and attempts share limits, so they take turns when both wait."""
        worker, action = self._worker, actions[name]
        if action.check is None or self._in_the_way(name, action, for_checks=True):
            return False
        ours = {limit.name for limit in action.limits(name)}
        if not (contested := ours & self._checked_last):
            return True
        for other in agenda.begin_in | agenda.queues_in:
            theirs, queues = actions[other], agenda.queues_in.get(other, {})
            if (
                min([agenda.begin_in.get(other, 1.0), *queues.values()]) <= 0
                and any(limit.name in contested for limit in theirs.limits(other))
                and ours.issuperset(self._in_the_way(other, theirs))
                and worker.registry.keys_to_begin(other) != []
                and worker.room_for(theirs)
            ):
                return False
        return True

    def _share_slots(self, turn: Turn, actions: dict[str, Definition]) -> list[Want]:
        """Reserve an even share for each action, first for the one that has waited longest."""
        worker, wants = self._worker, []
        for position, (name, priorities) in enumerate(turn.priorities.items()):
            action = actions[name]
            share = -(-worker.room_for(action) // (len(turn.priorities) - position))
            limits = action.limits(name)
            caps = [limit.concurrency for limit in limits if limit.concurrency and not limit.per]
            if (share := min(share, turn.most, *caps)) > 0:
                worker.reserve(action, share)
                want = Want(
                    name,
                    share,
                    action.terms,
                    action.codec.arguments.load,
                    priorities,
                    limits,
                    action.limit_key if action.per else None,
                    bool(action.per) or name in self._with_queues,
                    self._served_at.get(name, 0.0),
                    worker.registry.keys_to_begin(name),
                    pricing(worker.registry, action),
                    action.approve_when,
                )
                wants.append(want)
        return wants

    async def _claim(
        self, wants: list[Want], actions: dict[str, Definition], expects_few: bool
    ) -> tuple[Claim, dict[str, int]]:
        worker = self._worker
        answered: asyncio.Future[None] = worker.loop.create_future()
        begun = dict.fromkeys((want.action for want in wants), 0)

        # In a callback, so that what was begun is started even if this task has been cancelled.
        def start_all(op: Claim) -> None:
            for record, values in op.begun if op.error is None else ():
                begun[record.action] += 1
                worker.start(actions[record.action], record, values, op.attempt_id, op.tried_at)
            for want in wants:
                worker.unreserve(actions[want.action], want.most - begun[want.action])
            settle(answered, None, op.error)

        op = Claim(worker.registry.name, worker.lease.id, worker.host.new_id(), wants)
        op.expects_few = expects_few
        op.expects_no_rival = worker.host.monotonic() >= self._rivals_until
        try:
            worker.ledger.submit(op, start_all)
        except Error as error:
            op.error = error
            start_all(op)
        await answered
        self._served_at |= op.served_at
        if op.wasted_a_read:
            self._rivals_until = worker.host.monotonic() + _RIVAL_SECONDS
        for record in op.undecodable:
            about = {"action": record.action, "key": record.key}
            log.warning("%s %r stays pending. %s", *about.values(), record.reason, extra=about)
        return op, begun
