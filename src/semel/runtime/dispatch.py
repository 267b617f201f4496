"""The worker's loop: see what is due, and share the free slots fairly between actions."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Container

from semel.core.errors import Error
from semel.loops import call_on, settle
from semel.runtime.checking import Checker
from semel.runtime.costs import pricing
from semel.runtime.definition import Definition
from semel.runtime.worker import Worker
from semel.store import claiming
from semel.store.claiming import Agenda
from semel.store.ops import Claim, Want
from semel.store.watching import SLOWEST_POLL_SECONDS

log = logging.getLogger("semel")

_FIRST_POLL_SECONDS = 0.02
# While claims come back full, the agenda is only read this often.
_AGENDA_KEEPS_SECONDS = 0.05
# How soon to look again when another worker holds all of an action's `concurrency`.
_CROWDED_SECONDS = 0.05


class Dispatcher:
    def __init__(self, worker: Worker) -> None:
        self.checker = Checker(worker)
        self._task: asyncio.Task[None] | None = None
        self._checked_last: set[str] = set()  # actions whose attempts have the next turn
        self._worker = worker
        self._hinted = False
        self._only_due: tuple[str | None, float] = (None, 0.0)  # and when the agenda was last read
        self._turn = 0
        self._last_turns: dict[str, int] = {}
        self._woken_meanwhile = False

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
        agenda = await worker.ledger.peek(
            lambda tx: claiming.agenda(tx, worker.registry.name, list(actions))
        )
        read_at = worker.host.monotonic()
        if not worker.accepting or read_at >= worker.lease.valid_until:
            return False, SLOWEST_POLL_SECONDS
        waits = {
            name: max(wait, worker.no_attempt_before.get(name, read_at) - read_at)
            for name, wait in agenda.begin_in.items()
            if worker.registry.keys_to_begin(name) != []
        }
        due = [name for name, wait in waits.items() if wait <= 0]
        self._only_due = (None if len(due) > 1 else due[0] if due else self._only_due[0], read_at)
        progressed = await self._do_chores(agenda, actions, waits)
        progressed |= await self._fill_slots(due, actions)
        now = worker.host.monotonic()
        later = [*waits.values(), *agenda.check_in.values(), agenda.review_in or 0.0]
        later += [
            at - now
            for at in (*worker.no_attempt_before.values(), *worker.no_check_before.values())
        ]
        return progressed, min((wait for wait in later if wait > 0), default=SLOWEST_POLL_SECONDS)

    def _hint(self) -> None:
        """Something has just become due."""
        self._hinted = True
        self._worker.wakeup.set()

    async def _claim_without_agenda(self, actions: dict[str, Definition]) -> bool:
        """Save a read: if only one action has had work lately, the new work is likely its own."""
        self._hinted = False
        worker, now = self._worker, self._worker.host.monotonic()
        name, read_at = self._only_due
        if (
            name is None
            or now - read_at > _AGENDA_KEEPS_SECONDS
            or name in worker.no_attempt_before
        ):
            return False
        if worker.starved or not worker.accepting or now >= worker.lease.valid_until:
            return False
        return await self._fill_slots([name], actions, expects_few=True)

    async def _fill_slots(
        self, due: list[str], actions: dict[str, Definition], *, expects_few: bool = False
    ) -> bool:
        worker, progressed = self._worker, False
        stale_at = worker.host.monotonic() + _AGENDA_KEEPS_SECONDS
        while due and worker.accepting:
            if (left := stale_at - worker.host.monotonic()) <= 0:
                self._worker.wakeup.set()
                return progressed
            if wants := self._share_slots(due, actions):
                begun = await self._claim(wants, actions, expects_few and not progressed)
                progressed |= any(begun.values())
                emptied = {want.action for want in wants if begun[want.action] < want.most}
                due = [name for name in due if name not in emptied]
            else:
                worker.starved = any(not actions[name].terms.workflow for name in due)
                await self._worker.wakeup.wait(left)
                self._woken_meanwhile = True
        worker.starved = False
        if self._woken_meanwhile:  # the wakeup that we took may have been for other work
            self._woken_meanwhile = False
            self._worker.wakeup.set()
        return progressed

    async def _do_chores(
        self, agenda: Agenda, actions: dict[str, Definition], served: Container[str]
    ) -> bool:
        worker = self._worker
        reviewed = agenda.review_in is not None and agenda.review_in <= 0
        if reviewed:
            await worker.ledger.transact(
                lambda session: claiming.review_due(session, worker.registry.name), repeatable=True
            )
        for name, wait in agenda.check_in.items():
            commands_wait = name in served and agenda.begin_in[name] <= 0
            if wait <= 0 and self._may_check(name, actions[name], commands_wait):
                asked, throttled_for = await self.checker.ask_due(name, actions[name])
                if asked:
                    self._checked_last.add(name)
                elif throttled_for is not None:
                    wait = throttled_for or _CROWDED_SECONDS
                    worker.no_check_before[name] = worker.host.monotonic() + wait
        return reviewed

    def _may_check(self, name: str, action: Definition, commands_wait: bool) -> bool:
        """Checks and attempts share the action's limits, so they take turns when both wait."""
        worker, declared = self._worker, action.declared
        if action.check is None or worker.host.monotonic() < worker.no_check_before.get(name, 0.0):
            return False
        contested = (declared.concurrency or declared.rate) and commands_wait
        return not (contested and name in self._checked_last and worker.room_for(action))

    def _share_slots(self, due: list[str], actions: dict[str, Definition]) -> list[Want]:
        """Reserve an even share for each action, first for the one that has waited longest."""
        wants = []
        for position, name in enumerate(sorted(due, key=lambda n: self._last_turns.get(n, 0))):
            action = actions[name]
            room = self._worker.room_for(action)
            share = -(-room // (len(due) - position))
            declared = action.declared
            if share := min(share, declared.concurrency or share):
                self._worker.reserve(action, share)
                self._last_turns[name] = self._turn = self._turn + 1
                decode = action.codec.arguments.load
                limits = declared.concurrency, declared.rate
                keys = self._worker.registry.keys_to_begin(name)
                price = pricing(self._worker.registry, action)
                when = action.approve_when
                wants.append(Want(name, share, action.terms, decode, *limits, keys, price, when))
        return wants

    async def _claim(
        self, wants: list[Want], actions: dict[str, Definition], expects_few: bool
    ) -> dict[str, int]:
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
        try:
            worker.ledger.submit(op, start_all)
        except Error as error:
            op.error = error
            start_all(op)
        await answered
        if op.turned_away:
            worker.wakeup.set()
        for name, count in begun.items():
            # While a rate or our own checks hold an attempt back, it keeps its turn.
            if count or not (op.throttled.get(name) or self.checker.under_way[name]):
                self._checked_last.discard(name)
        for name, wait in op.throttled.items():
            worker.no_attempt_before[name] = worker.host.monotonic() + (wait or _CROWDED_SECONDS)
        for record in op.undecodable:
            about = {"action": record.action, "key": record.key}
            log.warning("%s %r stays pending. %s", *about.values(), record.reason, extra=about)
        return begun
