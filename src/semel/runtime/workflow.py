"""One pass of a workflow: how it gets children, waits for them, and is parked."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn, Protocol, TypeVar

from semel.core import attempts, parking
from semel.core.errors import InvalidInput, Unavailable
from semel.core.intake import Draft, plain_parents_facts
from semel.core.parking import Parking
from semel.core.record import Record
from semel.core.rule import State
from semel.loops import block_on, call_on, running_loop
from semel.runtime.attempt import Attempt, Interrupted
from semel.runtime.definition import Definition
from semel.runtime.earlier import EarlierChildren, ReplayOrder, can_be_replayed
from semel.runtime.idling import IDLE_SECONDS, TURNS_TO_UNWIND, Idling, Wait
from semel.store import family, journal, rows
from semel.store.database import Tx
from semel.store.journal import Ask, Kept, Question, Send
from semel.store.ledger import Ledger
from semel.store.ops import Change
from semel.store.session import Session

T = TypeVar("T")

current_pass: ContextVar[Pass | None] = ContextVar("semel_pass", default=None)


def pass_in(ledger: Ledger) -> Pass | None:
    """The workflow pass that is calling, unless it belongs to another app."""
    parent = current_pass.get()
    return parent if parent is not None and parent.attempt.ledger is ledger else None


def end_any_pass(outage: Unavailable) -> None:
    """The child may have run, so a workflow must not catch this and take another path."""
    if (calling := current_pass.get()) is not None:
        calling.attempt.request_stop(str(outage))
        raise Interrupted from outage


def gives_result(action: Definition, record: Record) -> bool:
    try:
        action.codec.result.load(record.result or "")
    except ValueError:
        return False
    return True


def keeps_its_own_place(workflow: Record) -> bool:
    """Whether it is one of semel's own, which go on from where they were and replay nothing."""
    return workflow.action.startswith("semel.")


class Places(Protocol):
    """A worker's room for passes in memory."""

    def expect_child(self, parent: Attempt, child: Definition) -> None: ...

    def should_park(self, attempt: Attempt, child: Record, *, for_long: bool) -> bool: ...


class _AtWork:
    def __init__(self, idling: Idling) -> None:
        self._idling = idling

    def __enter__(self) -> None:
        self._idling.begin_work()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._idling.end_work()
        if isinstance(error, Unavailable):
            end_any_pass(error)


class Pass:
    def __init__(self, attempt: Attempt, places: Places | None = None) -> None:
        self.attempt = attempt
        self.loop = asyncio.get_running_loop()
        self.parked: Parking | None = None
        self.earlier, self.kept = EarlierChildren(attempt.record), Kept({}, {})
        self.idling = Idling(
            attempt.host, self._should_yield, self._park, has_branches=attempt.action.is_async
        )
        self._at_work = _AtWork(self.idling)
        self._places = places
        self._facts_text = plain_parents_facts(attempt.record)
        # Children that it was told did not succeed, since it last asked for one; and which task.
        self._told: dict[str, tuple[attempts.Failure, asyncio.Task[Any] | None]] = {}
        self._over = False
        self._began_at = attempt.host.monotonic()
        self._limited_waits: dict[str, int] = {}
        self._suspected: list[str] = []  # the actions of new children that are held back
        attempt.workflow = self

    # Only a pass that replays an earlier one needs these two.

    @functools.cached_property
    def replays(self) -> ReplayOrder:
        return ReplayOrder()

    @functools.cached_property
    def _asked_again(self) -> asyncio.Event:
        return asyncio.Event()

    async def read_ahead(self) -> None:
        """Read what earlier passes did, so that replaying it costs no write for each step."""
        workflow = self.attempt.record

        async def read(tx: Tx) -> tuple[list[Record], Kept]:
            children = await rows.children_in_brief(tx, workflow.id, journal.READ_AHEAD_CHARS)
            return children, await journal.read_ahead(tx, workflow.id)

        if not keeps_its_own_place(workflow):
            children, self.kept = await self.attempt.ledger.read(read, quick=True)
            self.earlier = EarlierChildren(workflow, children)

    async def in_turn(self, at: float, position: int = 0) -> None:
        """Before the workflow's code is given what an earlier pass may have had at this time."""
        if (self.kept.answers or self.kept.timers) and self.is_in_a_branch():
            with self.at_work():
                await self.replays.turn(at, position)

    def seconds_since_begin(self) -> float:
        return self.attempt.host.monotonic() - self._began_at

    def block_on(self, work: Coroutine[Any, Any, T], method: str) -> T:
        """For the `_sync` forms, which a plain `def` workflow calls from its thread."""
        if running_loop() is self.loop:
            work.close()
            raise InvalidInput(
                f"{method} would block the event loop that runs the commands; await the async form"
            )
        try:
            return block_on(self.loop, work)
        except Unavailable as outage:
            end_any_pass(outage)
            raise

    def is_in_a_branch(self) -> bool:
        return self.attempt.action.is_async and asyncio.current_task() is not self.idling.main_task

    # Ending.

    @property
    def is_ending(self) -> bool:
        return self._over or self.parked is not None or self.attempt.stop_reason is not None

    def end(self) -> bool:
        """Whether it was parked. If so, whatever the handler went on to do does not count."""
        self._over, self.attempt.told = True, self._failures()
        self.idling.stop()
        self._cancel_waits()
        self.attempt.workflow = None
        return self.parked is not None

    def parking(self) -> Change:
        """The write that ends a parked pass."""
        parked, attempt = self.parked, self.attempt
        assert parked is not None

        def park(record: Record, now: float) -> None:
            parking.park(record, attempt.id, op.found, parked, now)

        op = Change(attempt.record.id, park, others=parked.children, persistent=True)
        return op

    def _park(self, parked: Parking) -> None:
        if not self.is_ending:
            self.parked = parked
        self.attempt.interrupt()

    def interrupt(self) -> None:
        """From any thread. A plain `def` workflow can be stopped only where it waits."""
        call_on(self.loop, self._cancel_waits)

    def will_park(self) -> bool:
        return self.idling.will_park

    def _cancel_waits(self) -> None:
        for task in list(self.idling.waits.values()):
            if task is not None and task is not self.idling.main_task:
                task.cancel()

    def _should_yield(self, wait: Wait, idle: float) -> bool:
        child, for_long = wait.child, idle >= IDLE_SECONDS and wait.limit is None
        if self._places is None or child is None or child.settled:
            return for_long
        # Parking would add its own delay to a `wait=`, so it is only for a child with no place.
        may_park = wait.limit is None or child.terms.workflow
        return may_park and self._places.should_park(self.attempt, child, for_long=for_long)

    def at_work(self) -> _AtWork:
        """Around each call that will go on by itself, so that the pass is not parked under it."""
        if self.is_ending:
            raise Interrupted
        return self._at_work

    async def _hold(self, wait: Wait, until: Callable[[], Awaitable[Any]]) -> Any:
        if self.is_ending:
            raise Interrupted
        try:
            with self.idling.waiting(wait):
                return await until()
        except Unavailable as outage:
            end_any_pass(outage)
            raise
        except asyncio.CancelledError:
            if self.is_ending and not self.attempt.action.is_async:
                raise Interrupted from None  # in a thread, a cancellation is a plain `Exception`
            raise

    # Children.

    def hear_of(self, child: Record) -> None:
        """The workflow's code is about to be shown this child."""
        if child.settled and child.state != State.SUCCEEDED and not child.facts.moved_past:
            self._told[child.id] = attempts.Failure.of(child), asyncio.current_task()

    def _failures(self) -> list[attempts.Failure]:
        return [failure for failure, _ in self._told.values()]

    def adopt_at_once(self, action: Definition, child: Draft, awaited: bool) -> bool:
        """The usual case of `adopt`: there is nothing to replay, and no failure to move past."""
        if self.earlier.are_any or self._told:
            return False
        self._make_own(action, child, awaited, is_new=True)
        return True

    async def adopt(
        self, action: Definition, children: Sequence[Draft], *, awaited: bool
    ) -> list[Record] | None:
        """Make these its children. Returns them, if they need not be asked of the ledger."""
        if self._told:
            await self._let_failures_unwind()
        known = await self._among_earlier(children) if self.earlier.are_any else []
        for child in children:
            self._make_own(action, child, awaited, is_new=not known and len(children) == 1)
        if not known or len(known) < len(children) or children[0].moved_past:
            return None
        return known if all(map(can_be_replayed, known)) else None

    async def _let_failures_unwind(self) -> None:
        """If another branch's failure is about to end the pass, this one has not moved past it."""
        if any(task is not asyncio.current_task() for _, task in self._told.values()):
            with self.at_work():
                for _ in range(TURNS_TO_UNWIND):
                    await asyncio.sleep(0)

    async def move_past_failures(self) -> None:
        """Before a signal or an event, which may take a failed child's place as a child may."""
        await self._let_failures_unwind()
        if not self._told:
            return
        attempt, told = self.attempt, self._failures()

        async def job(session: Session) -> bool:
            # Before their workflow, as a finishing step locks them.
            await session.load(failure.child for failure in told)
            workflow = await session.get(attempt.record.id)
            await family.mark_moved_past(session, workflow, attempt.id, told)
            return attempts.may_go_on(workflow, attempt.id)

        with self.at_work():
            if not await attempt.ledger.transact(job, repeatable=True):
                self._stopped()
        marked = set(told)
        self._told = {child: heard for child, heard in self._told.items() if heard[0] not in marked}

    async def _among_earlier(self, children: Sequence[Draft]) -> list[Record]:
        with self.at_work():
            found = [self.earlier.ask_for(child) for child in children]
        if self._suspected:
            self._asked_again.set()
        new = [child for child, earlier in zip(children, found, strict=True) if earlier is None]
        if new and (self._suspected or self.earlier.any_unasked(new[0].action)):
            await self._hold_back(new)
        return [record for record in found if record is not None]

    def _make_own(self, action: Definition, child: Draft, awaited: bool, *, is_new: bool) -> None:
        if self.is_ending:
            raise Interrupted
        parent = self.attempt.record
        if is_new and not (self._told or action.terms.workflow) and child.is_bare:
            child.parent_facts = self._facts_text
        if awaited and child.lane and child.lane in (parent.lane, *parent.facts.outer_lanes):
            raise InvalidInput(
                f"{child.action} would wait for ever in the lane {child.lane!r}, "
                "which this workflow or one above it holds"
            )
        if awaited and action.terms.workflow and self._places is not None:
            self._places.expect_child(self.attempt, action)
        child.parent, child.parent_attempt, child.codec = parent.id, self.attempt.id, action.codec
        child.actor = child.actor or parent.actor
        if self._told:
            child.moved_past, self._told = self._failures(), {}

    async def _hold_back(self, children: Sequence[Draft]) -> None:
        """A new child may be an earlier one under another name, and would then act twice.

        It waits until the other branches have asked for all the earlier children of its action.
        If they never do, the pass has diverged and is parked.
        """
        action = children[0].action
        self._suspected.append(action)
        try:
            with self.at_work():
                keys = [(child.app, child.action, child.key) for child in children]
                taken = await self.attempt.ledger.read(lambda tx: rows.taken_keys(tx, keys))
            new = next((child for child in children if child.key not in taken), None)
            while new is not None and any(map(self.earlier.any_unasked, set(self._suspected))):
                self._asked_again.clear()
                wait = Wait("Waiting for another branch.")
                if self.earlier.any_unasked(action):
                    wait.diverges = lambda: self._divergence(new)
                await self._hold(wait, self._asked_again.wait)
        finally:
            self._suspected.remove(action)
            self._asked_again.set()

    def _divergence(self, new: Draft) -> tuple[str, list[str]]:
        unasked = self.earlier.unasked(new.action)
        name = self.attempt.ledger.policy.shown_name(new.app, new.action)
        return parking.divergence(name, new.key, unasked), [child.id for child in unasked]

    def refused(self, child: Draft) -> NoReturn:
        """The store did not accept this child."""
        if child.refusal:
            raise InvalidInput(child.refusal)
        self._stopped()

    def _stopped(self) -> NoReturn:
        self.attempt.request_stop("It was stopped, or has been resumed elsewhere.")
        raise Interrupted

    def limit_of(self, child: Record, seconds: float) -> tuple[str, float]:
        """The name of a `wait=`, and how much of it the time spent parked has left."""
        self._limited_waits[child.id] = self._limited_waits.get(child.id, 0) + 1
        name, record = f"{child.id}/{self._limited_waits[child.id]}", self.attempt.record
        if (ends_at := record.facts.wait_ends.get(name)) is not None:
            left = ends_at - (record.began_at or 0.0) - self.seconds_since_begin()
            seconds = max(0.0, min(seconds, left))
        return name, seconds

    async def wait_for(self, child: Record, limit: tuple[str, float] | None = None) -> Record:
        """The child, once it is settled. If that will take long, this pass ends instead."""
        ledger = self.attempt.ledger
        if limit is not None:
            limit = (limit[0], self.attempt.host.monotonic() + limit[1])
        # The version is read first, as another thread may be finishing this very record.
        while (version := child.version) and (wait := self._wait_on(child, limit)):
            ended = functools.partial(ledger.changed, child.id, version, past_running=True)
            child = await self._hold(wait, ended)
        self.idling.stir()
        return child

    async def until_stored(self, child: Draft, stored: Awaitable[T], is_run_too: bool) -> T:
        """A branch whose child runs here for long must not keep the others from being parked."""
        if self.idling.begin_work() and is_run_too:
            self.idling.end_work()
            answer: T = await self._hold(Wait(begun_here=child), lambda: stored)
            self.idling.stir()
            return answer
        try:
            return await stored
        except Unavailable as outage:
            end_any_pass(outage)
            raise
        finally:
            self.idling.end_work()

    def _wait_on(self, child: Record, limit: tuple[str, float] | None) -> Wait | None:
        wait = Wait(child=child, limit=limit)
        if child.state == State.IN_DOUBT and not child.settled:
            wait.need_a_person("is in doubt")
        elif not child.settled:
            delay = (child.facts.not_before or 0.0) - child.changed_at
            far_off = child.state == State.HELD or child.facts.parked or delay >= IDLE_SECONDS
            if far_off and limit is None:
                on_its_own_child = child.facts.parked and not child.facts.signals
                why = f"Waiting for {child.action} {child.key!r}, which is {child.state}."
                wait.why = (on_its_own_child and child.reason) or why
        elif self._lacks_result(child):
            wait.lacks_result = True
            wait.need_a_person("happened, but has no result: resolve it again with one")
        else:
            return None
        return wait

    def _lacks_result(self, child: Record) -> bool:
        if not (child.lines and child.facts.confirmed and child.args is not None):
            return False
        action = self.attempt.app.action_of(child)
        return action is not None and not gives_result(action, child)

    # Sleeps, signals and remembered values.

    async def send(self, op: Send) -> None:
        await self.move_past_failures()
        with self.at_work():
            await self.attempt.ledger.perform(op)

    async def ask(self, question: Question) -> tuple[float, int]:
        """The ledger's time, and the workflow's version."""
        op = await self.attempt.ledger.perform(
            Ask(self.attempt.record.id, self.attempt.id, question)
        )
        if op.version is None:
            self._stopped()
        return op.now, op.version

    async def wait_for_signal(self, wait: Wait) -> None:
        """Until the workflow's row changes, as it does for each signal. A sleep waits for none."""
        ledger, workflow, version = self.attempt.ledger, self.attempt.record.id, wait.version
        if wait.signal is None or version is None:
            await self._hold(wait, self.loop.create_future)
        else:
            await self._hold(wait, lambda: ledger.changed(workflow, version))
