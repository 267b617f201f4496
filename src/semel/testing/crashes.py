"""`crash_test`: run a command once for each point at which a fault can strike it."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import logging
import secrets
import tempfile
import textwrap
import warnings
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semel.core.errors import InvalidInput
from semel.core.rule import State
from semel.loops import running_loop
from semel.runtime.action import Action
from semel.runtime.binding import NOT_GIVEN
from semel.runtime.invoke import is_async
from semel.testing import judging
from semel.testing.faults import Effects, Faults, Point, spoken
from semel.testing.judging import Finding
from semel.testing.replies import LostReply, made
from semel.testing.trials import Trial, TrialResult

MOST_POINTS = 5_000
_MISTAKES_SHOWN = 5
_POINTS_SHOWN = 5
_STORY_LINES_SHOWN = 30
_NO_FAULT = "no fault at all"
_NEEDS_RESET = "If earlier runs' effects get in the way, pass reset= to empty the fake target."

Count = Callable[[], int | Mapping[str, int]]


@dataclass(frozen=True)
class CrashReport:
    """A crash test that passed."""

    points: tuple[str, ...]  # every fault that was tried
    in_doubt: tuple[str, ...]  # those that left a command for a person to settle


async def crash_test(
    action: Action[..., Any],
    args: Mapping[str, Any] | None = None,
    *,
    effects: Count,
    reset: Callable[[], object] | None = None,
    deps: Any = NOT_GIVEN,
    key: str | None = None,
    lost_reply: Sequence[LostReply] | None = None,
    signals: Mapping[str, Any] | None = None,
) -> CrashReport:
    """Crash at every point in turn, and recover. A duplicate or a lie raises `AssertionError`.

    `effects` counts what the fake target has done: a number, or a number for each kind.
    `reset` empties that target before each run. `lost_reply` is what its client raises when a
    call does not come back. `signals` are sent to a workflow, by name, before each run.
    """
    __tracebackhide__ = True
    test = _CrashTest(
        action, {} if args is None else args, effects, reset, deps, key, lost_reply, signals
    )
    with _without_logging():
        report = await test.run()
    if test.mistakes:
        raise AssertionError("\n".join(test.explain(report)))
    return report


def crash_test_sync(
    action: Action[..., Any],
    args: Mapping[str, Any] | None = None,
    *,
    effects: Count,
    reset: Callable[[], object] | None = None,
    deps: Any = NOT_GIVEN,
    key: str | None = None,
    lost_reply: Sequence[LostReply] | None = None,
    signals: Mapping[str, Any] | None = None,
) -> CrashReport:
    """`crash_test`, for a test that has no event loop."""
    __tracebackhide__ = True
    if running_loop() is not None:
        raise InvalidInput("crash_test_sync would block the event loop; await crash_test")
    test = crash_test(
        action,
        args,
        effects=effects,
        reset=reset,
        deps=deps,
        key=key,
        lost_reply=lost_reply,
        signals=signals,
    )
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        outcome = runner.run(_caught(test))
    if isinstance(outcome, AssertionError):  # raised afresh, without the event loop's frames
        raise outcome.with_traceback(None)
    return outcome


async def _caught(test: Awaitable[CrashReport]) -> CrashReport | AssertionError:
    try:
        return await test
    except AssertionError as failure:
        return failure


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    """Each run would warn of a new ledger and of the very fault that was put in."""

    def drop(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logging.getLogger("semel").addFilter(drop)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
            yield
    finally:
        logging.getLogger("semel").removeFilter(drop)


@dataclass
class _Mistake:
    finding: Finding  # the first, and the run that showed it
    run: TrialResult
    points: list[str]


class _CrashTest:
    def __init__(
        self,
        action: Action[..., Any],
        args: Mapping[str, Any],
        effects: Count,
        reset: Callable[[], object] | None,
        deps: Any,
        key: str | None,
        errors: Sequence[LostReply] | None,
        signals: Mapping[str, Any] | None,
    ) -> None:
        _require_usable(action, args, effects, reset, errors)
        if not isinstance(signals, Mapping | None):
            raise InvalidInput(f"signals maps the signals' names to values, not {signals!r:.80}")
        self._signals = signals or {}
        if key is not None and reset is None:
            raise InvalidInput("with one key for every run, the fake target needs reset= too")
        self._action, self._args, self._effects = action, args, effects
        self._reset, self._deps, self._key, self._errors = reset, deps, key, errors
        self.mistakes: dict[tuple[str, str], _Mistake] = {}

    async def run(self) -> CrashReport:
        first, faults = await self._trial(None)
        if self._judge(first, None, _NO_FAULT):
            return CrashReport((_NO_FAULT,), ())
        normal, faults = await self._trial(None, counts_every_round=faults.missed_an_effect)
        self._require_a_baseline(first, normal, len(faults.points))
        tried: list[str] = []
        missed: list[str] = []
        in_doubt: list[str] = []
        for point in faults.points:
            run, trial = await self._trial(point)
            name = spoken(point)
            (tried if trial.struck else missed).append(name)
            self._judge(run, normal, name if trial.struck else _NO_FAULT)
            if trial.struck and any(command.state == State.IN_DOUBT for command in run.commands):
                in_doubt.append(name)
        if missed:
            warnings.warn(
                f"{self._action.name} takes another path from run to run, so {len(missed)} of its "
                f"points were not tested, such as {missed[0]}",
                stacklevel=3,
            )
        return CrashReport(tuple(tried), tuple(in_doubt))

    async def _trial(
        self, aim: Point | None, *, counts_every_round: bool = False
    ) -> tuple[TrialResult, Faults]:
        if self._reset is not None and inspect.isawaitable(resetting := self._reset()):
            await resetting
        faults = Faults(self._count, self._errors, aim, counts_every_round=counts_every_round)
        key = f"crash-{secrets.token_hex(4)}" if self._key is None else self._key
        with tempfile.TemporaryDirectory(prefix="semel-test-") as folder:
            trial = Trial(self._action, faults, self._deps, Path(folder))
            return await trial.run(key, self._args, self._signals), faults

    def _count(self) -> Effects:
        counted: Any = self._effects()
        counts = counted if isinstance(counted, Mapping) else {"": counted}
        if not all(isinstance(count, int) for count in counts.values()):
            raise InvalidInput(
                "effects must return a whole number, or a mapping of names to whole numbers, "
                f"not {counted!r:.80}"
            )
        return +Counter({str(kind): int(count) for kind, count in counts.items()})

    def _require_a_baseline(self, first: TrialResult, second: TrialResult, points: int) -> None:
        name = self._action.name
        if not first.total:
            raise InvalidInput(
                f"with no fault, effects counted nothing, so the test would prove nothing. "
                f"{_NEEDS_RESET if self._reset is None else ''}\n" + "\n".join(judging.story(first))
            )
        if first.total != second.total:
            raise InvalidInput(
                f"with no fault, {name} had {judging.spoken(first.total)} in one run and "
                f"{judging.spoken(second.total)} in the next. {_NEEDS_RESET}"
            )
        if points > MOST_POINTS:
            raise InvalidInput(
                f"{name} has {points:,} points to test, over the limit of {MOST_POINTS:,}; "
                "give it a smaller job"
            )

    def _judge(self, run: TrialResult, normal: TrialResult | None, point: str) -> bool:
        found = judging.findings(run, normal)
        for finding in found:
            fresh = _Mistake(finding, run, [])
            points = self.mistakes.setdefault((finding.kind, finding.advice), fresh).points
            points += [] if point in points else [point]
        return bool(found)

    def explain(self, report: CrashReport) -> Iterator[str]:
        mistakes = list(self.mistakes.values())
        failed = {point for mistake in mistakes for point in mistake.points}
        where = f"at {len(failed)} of {len(report.points)} points"
        where = f"with {_NO_FAULT}" if failed == {_NO_FAULT} else where
        yield f"{self._action.name} went wrong {where}."
        for mistake in mistakes[:_MISTAKES_SHOWN]:
            first, *others = mistake.points
            yield f"\nA {mistake.finding.kind}: {mistake.finding.what}."
            yield f"  Cause: {first}"
            yield from _cut(list(judging.story(mistake.run)), _STORY_LINES_SHOWN, "    ")
            yield textwrap.fill(
                f"Fix: {mistake.finding.advice}", 96, initial_indent="  ", subsequent_indent="    "
            )
            if others:
                yield "  Also after:"
                yield from _cut(others, _POINTS_SHOWN, "    ")
        if len(mistakes) > _MISTAKES_SHOWN:
            yield f"\nThere are {len(mistakes) - _MISTAKES_SHOWN} more."
        if self._reset is None and any(mistake.finding.kind == "lie" for mistake in mistakes):
            yield f"\n{_NEEDS_RESET}"


def _cut(lines: list[str], most: int, indent: str) -> Iterator[str]:
    yield from (indent + line for line in lines[:most])
    if len(lines) > most:
        yield f"{indent}and {len(lines) - most} more"


def _require_usable(action: Any, args: Any, effects: Any, reset: Any, errors: Any) -> None:
    if not isinstance(action, Action):
        raise InvalidInput(f"crash_test takes an action or a workflow, not {type(action).__name__}")
    if not isinstance(args, Mapping):
        raise InvalidInput(f"args maps the parameters' names to values, not {args!r:.80}")
    if not callable(effects) or is_async(effects):
        raise InvalidInput("effects must be a plain function, as in lambda: len(bank.transfers)")
    if reset is not None and not callable(reset):
        raise InvalidInput("reset must be a function, as in bank.transfers.clear")
    if errors is not None and not (
        isinstance(errors, Sequence) and all(map(_can_be_raised, errors))
    ):
        raise InvalidInput(
            "lost_reply must list exceptions, or classes of them that need only a message, "
            f"not {errors!r:.80}"
        )


def _can_be_raised(error: Any) -> bool:
    try:
        return isinstance(made(error) if isinstance(error, type) else error, Exception)
    except TypeError:
        return False
