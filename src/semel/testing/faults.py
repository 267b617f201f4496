"""Watches every attempt of one run: where a fault could strike, and what each did to the target."""

from __future__ import annotations

import inspect
import threading
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

from semel.core.signals import Unsettled
from semel.runtime.attempt import Attempt, Interrupted
from semel.runtime.context import Context, context_state
from semel.runtime.definition import Definition
from semel.testing import replies
from semel.testing.replies import LostReply
from semel.testing.tracing import CallSite, Place, Tracer, code_of

Effects = Counter[str]
_ROUNDS_OF_A_LOOP = 3  # later rounds are like these


class Killed(Interrupted):
    """The process that ran this handler is taken to have died."""


class Point(NamedTuple):
    """Where a fault strikes. It is the same from run to run, so it holds no key."""

    fault: Literal["crash", "lost reply", "lost request"]
    action: str
    command: int  # among this action's commands, in the order in which they began
    attempt: int  # 0 in a workflow, whose passes are alike
    where: str | Place | CallSite
    visit: int = 1
    error: tuple[int, str] = (0, "")  # its place among those that are tried, and its name


class Faults:
    """Strikes at `aim` once. With no aim, it only lists the points that it passes."""

    def __init__(
        self,
        count: Callable[[], Effects],
        errors: Sequence[LostReply] | None,
        aim: Point | None,
        *,
        counts_every_round: bool = False,
    ) -> None:
        self.count, self.errors, self.aim = count, errors, aim
        self.counts_every_round = counts_every_round
        self.missed_an_effect = False  # it came in a round that was not counted
        self.points: dict[Point, None] = {}
        self.effects: dict[tuple[str, int], Effects] = {}  # by command and attempt
        self.struck = False
        self._raised: BaseException | None = None
        self.dead = False  # from a crash until the restart
        self.on_crash: Callable[[], object] = lambda: None
        self._commands: dict[str, list[str]] = {}
        self._crashing = threading.Lock()

    def watching(self, action: Definition) -> Callable[..., Any]:
        """A handler to put in the place of the action's own."""
        handler, code = action.handler, code_of(action.handler)

        def watched(ctx: Context, /, **values: Any) -> Any:
            attempt = context_state(ctx).own_attempt("crash_test")
            begun = self._commands.setdefault(action.name, [])
            if attempt.record.id not in begun:
                begun.append(attempt.record.id)
            watch = _Watch(self, attempt, begun.index(attempt.record.id) + 1)
            return watch.run(Tracer(code, watch), handler, ctx, values)

        return watched

    def require_alive(self) -> None:
        with self._crashing:
            if self.dead:
                raise Killed

    def is_aimed_at(self, point: Point) -> bool:
        self.points[point] = None
        if self.struck or point != self.aim:
            return False
        self.struck = True
        return True

    def crash(self) -> None:
        with self._crashing:
            self.dead = True
            self.on_crash()
        self.throw(Killed)

    def throw(self, error: LostReply) -> NoReturn:
        self._raised = replies.made(error)
        raise self._raised

    def clear_away(self) -> None:
        """Release what the interrupted frames held, such as a coroutine that was never awaited."""
        if self._raised is not None:
            traceback.clear_frames(self._raised.__traceback__)


class _Watch:
    """One attempt."""

    def __init__(self, faults: Faults, attempt: Attempt, command: int) -> None:
        self._faults, self._attempt = faults, attempt
        self._is_workflow = attempt.action.terms.workflow
        number = 0 if self._is_workflow else attempt.record.attempt
        self._who = (attempt.action.name, command, number)
        self._id = (attempt.record.id, attempt.record.attempt)
        self._before = faults.count()
        self._visits: Counter[object] = Counter()
        self._acted = False
        self._uncounted = False  # calls have returned since the last count
        self._begun_before_acting: set[CallSite] = set()
        for method, what in (("note", "its note"), ("record_entry", "ctx.irreversible()")):
            setattr(attempt, method, self._around_write(getattr(attempt, method), what))

    def run(
        self, tracer: Tracer, handler: Callable[..., Any], ctx: Context, values: dict[str, Any]
    ) -> Any:
        self._may_crash("before the handler starts")
        try:
            value = tracer.call(handler, ctx, **values)
        except BaseException:
            self._end()
            raise
        if inspect.isawaitable(value):
            return self._follow(tracer, value)
        self._end()
        return value

    async def _follow(self, tracer: Tracer, awaitable: Awaitable[Any]) -> Any:
        try:
            return await tracer.follow(awaitable)
        finally:
            self._end()

    def _end(self) -> None:
        if not self._is_workflow:  # a workflow's count would include its children's effects
            self._faults.effects[self._id] = effects = self._faults.count() - self._before
            self._faults.missed_an_effect |= bool(effects) and self._uncounted
        self._may_crash("after the handler ends, before its outcome is recorded")

    def _around_write(self, write: Callable[..., Awaitable[None]], what: str) -> Any:
        async def watched(*args: Any) -> None:
            self._may_crash(f"before {what} is recorded")
            await write(*args)
            self._may_crash(f"after {what} is recorded")

        return watched

    def _visit(self, where: object) -> int:
        self._visits[where] += 1
        return self._visits[where]

    def _may_crash(self, where: str | Place) -> None:
        self._faults.require_alive()
        if (visit := self._visit(where)) <= _ROUNDS_OF_A_LOOP:
            if self._faults.is_aimed_at(Point("crash", *self._who, where, visit)):
                self._faults.crash()

    def before_line(self, place: Place) -> None:
        self._may_crash(place)

    def before_call(self, site: CallSite) -> None:
        if self._acted or self._is_workflow or not site.can_be_skipped:
            return
        if self._is_worth_counting("lost request", site) and not self._has_acted():
            self._begun_before_acting.add(site)
            if self._faults.aim is not None:
                self._may_fail(Point("lost request", *self._who, site), site, is_the_effect=True)

    def after_call(self, site: CallSite) -> None:
        if self._is_workflow or self._faults.dead:
            return
        if is_the_effect := not self._acted:
            if not self._is_worth_counting("lost reply", site):
                self._uncounted = True
                return
            if not self._has_acted():
                return
            self._acted = True
            # Only now is it known which call is the effect.
            if self._faults.aim is None and site in self._begun_before_acting:
                self._may_fail(Point("lost request", *self._who, site), site, is_the_effect)
        elif not site.may_time_out:
            return
        if (visit := self._visit(site)) <= _ROUNDS_OF_A_LOOP:
            self._may_fail(Point("lost reply", *self._who, site, visit), site, is_the_effect)

    def _is_worth_counting(self, fault: str, site: CallSite) -> bool:
        """A count may be a request to a mock server, and a handler may make thousands of calls."""
        faults, aim = self._faults, self._faults.aim
        if aim is not None:
            return not faults.struck and aim[:5] == (fault, *self._who, site)
        return faults.counts_every_round or self._visit((fault, site)) <= _ROUNDS_OF_A_LOOP

    def _has_acted(self) -> bool:
        acted = self._faults.count() != self._before
        self._faults.missed_an_effect |= acted and self._uncounted
        self._uncounted = False
        return acted

    def _may_fail(self, point: Point, site: CallSite, is_the_effect: bool) -> None:
        for index, error in enumerate(
            self._errors(site, point.fault == "lost reply" and is_the_effect)
        ):
            name = (error if isinstance(error, type) else type(error)).__name__
            if self._faults.is_aimed_at(point._replace(error=(index, name))):
                self._faults.throw(error)

    def _errors(self, site: CallSite, with_clients: bool) -> Sequence[LostReply]:
        if site.is_connector:  # it classifies its library's errors, and raises none of them
            return [Unsettled("no reply came")]
        if self._faults.errors is not None:
            return self._faults.errors
        declared = self._attempt.action.declared
        clients = {*site.clients, *replies.clients_among(declared.retry_on + declared.refuse_on)}
        return [*replies.STANDARD, *replies.of_clients(sorted(clients) if with_clients else ())]


def spoken(point: Point) -> str:
    who = point.action + (f" (its command no. {point.command})" if point.command > 1 else "")
    who += f", attempt {point.attempt}" if point.attempt > 1 else ""
    where, again = point.where, f", in round {point.visit}" if point.visit > 1 else ""
    if not isinstance(where, CallSite):
        when = f"just before {where}" if isinstance(where, Place) else where
        return f"a crash in {who}, {when}{again}"
    _, name = point.error
    when = "after" if point.fault == "lost reply" else "before"
    return f"a {point.fault} in {who}: {name} {when} the effect, at {where.place}{again}"
