"""`ctx.sleep`, `ctx.receive` and `ctx.remember`, as one pass of a workflow sees them."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections import Counter
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from semel.core.command import moment
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.limits import ANSWERS_FOR_A_WORKFLOW, checked_name
from semel.core.payload import Payload
from semel.runtime.idling import TURNS_TO_UNWIND, Wait
from semel.runtime.request import timestamp
from semel.runtime.workflow import Pass
from semel.store import journal
from semel.store.journal import Answer as Answer
from semel.store.journal import Question as Question

if TYPE_CHECKING:
    from semel.core.values.shape import Shape

T = TypeVar("T")


def _timed(question: Question, time: Duration | datetime, what: str) -> None:
    if isinstance(time, datetime):
        question.date = timestamp(time, what)
    else:
        question.seconds = seconds(time, what)


def _spelled(at: float) -> str:
    return moment(at).strftime("%Y-%m-%d %H:%M:%S UTC")


class Journal:
    def __init__(self, calling: Pass) -> None:
        self._pass = calling
        self._answers, self._timers = calling.kept
        self._counts: Counter[str] = Counter()
        self._one_at_a_time = asyncio.Lock()

    def block_on(self, work: Coroutine[Any, Any, T], method: str) -> T:
        return self._pass.block_on(work, method)

    def _question(self, kind: str, name: str) -> Question:
        """The nth call of a kind and a name is the same question in every pass."""
        label = f"{kind}/{checked_name(name, f'the name given to ctx.{kind}')}"
        self._counts[label] += 1
        return Question(f"{label}/{self._counts[label]}")

    async def sleep(self, name: str, time: Duration | datetime) -> None:
        _timed(question := self._question("sleep", name), time, f"the time of the sleep {name!r}")
        await self._answer(question, f"Sleeping in {name!r}")

    async def receive(self, name: str, hint: Any, timeout: Duration | datetime | None) -> Any:
        from semel.core import unannotated

        question, shape = self._question("receive", name), unannotated.shape_for(hint)
        question.signal = str.__str__(name)
        question.accept = lambda signal: unannotated.validated(signal, shape)
        if timeout is not None:
            _timed(question, timeout, f"the timeout of the receive {name!r}")
        value = (await self._answer(question, f"Waiting for the signal {name!r}")).value
        return None if value is None else _loaded(value, shape, f"the signal {name!r}")

    async def remember(self, name: str, function: Callable[[], Any]) -> Any:
        question, value = self._question("remember", name), None
        if question.name not in self._answers:
            value = await self._call(function)
        return await self._finish_remembering(question, name, value)

    async def _call(self, function: Callable[[], Any]) -> Any:
        with self._pass.at_work():
            value = function()
            return await value if inspect.isawaitable(value) else value

    def remember_sync(self, name: str, function: Callable[[], Any]) -> Any:
        """The function is called in the workflow's own thread."""
        question = self._question("remember", name)
        value = None if question.name in self._answers else function()
        return self.block_on(self._finish_remembering(question, name, value), "ctx.remember_sync")

    async def _finish_remembering(self, question: Question, name: str, value: Any) -> Any:
        from semel.core import unannotated

        what = f"the remembered value {name!r}"
        if question.name not in self._answers:
            question.value = unannotated.stored(value, what)
        kept = (await self._answer(question, "")).value
        assert kept is not None
        return _loaded(kept, None, what)

    async def _answer(self, question: Question, why: str) -> Answer:
        calling = self._pass
        if question.name in self._answers:
            with calling.at_work():
                answer = self._answers[question.name] or await self._read(question.name)
                await calling.in_turn(answer.at, answer.position)
                return answer
        if len(self._answers) >= ANSWERS_FOR_A_WORKFLOW:
            raise InvalidInput(
                f"a workflow can sleep, receive and remember {ANSWERS_FOR_A_WORKFLOW:,} times in "
                "all; have it submit another workflow to go on"
            )
        now, version, behind = calling.attempt.record.began_at or 0.0, None, 0.0
        if question.signal is None and self._timers.get(question.name, now) > now:
            question.ends_at = self._timers[question.name]  # so the ledger has nothing new to say
            behind = calling.seconds_since_begin()
        else:
            now, version = await self._ask(question)
        clock_runs = True  # a test's clock stands still until the pass has been parked
        while question.answer is None:
            ends_at, left = question.ends_at, None
            wait = Wait(why, signal=question.signal, version=version)
            if ends_at is not None:
                wait.timer = (ends_at, ends_at - now)
                left = ends_at - now - behind if clock_runs else None
                wait.why += f" until {_spelled(ends_at)}"
            wait.why = " ".join([f"{wait.why}.", *question.passed_over[-1:]])
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await calling.wait_for_signal(wait)
            before, (now, version) = now, await self._ask(question)
            clock_runs, behind = now != before, 0.0
        return question.answer

    async def _read(self, name: str) -> Answer:
        attempt = self._pass.attempt
        answer = await attempt.ledger.read(lambda tx: journal.read_answer(tx, attempt.record, name))
        assert answer is not None
        return answer

    async def _ask(self, question: Question) -> tuple[float, int]:
        """Of branches that race, the loser must be cancelled before it takes a signal."""
        with self._pass.at_work():
            async with self._one_at_a_time:
                await self._let_others_unwind()
                question.position = len(self._answers) + 1
                now, version = await self._pass.ask(question)
                if question.answer is not None:
                    self._answers[question.name] = question.answer
                return now, version

    async def _let_others_unwind(self) -> None:
        if self._pass.is_in_a_branch():
            for _ in range(TURNS_TO_UNWIND):
                await asyncio.sleep(0)
            await self._pass.replays.finished()


def _loaded(value: Payload, shape: Shape | None, what: str) -> Any:
    from semel.core import unannotated

    try:
        return unannotated.loaded(value, shape)
    except ValueError as error:
        raise InvalidInput(f"{what} no longer fits its type: {explain(error)}") from None
