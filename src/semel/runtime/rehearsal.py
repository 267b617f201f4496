"""A pass that only reads the ledger, to see how a workflow's code fits what it has done so far."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

from semel.core import answers, errors, parking
from semel.core.explaining import explain
from semel.core.intake import Draft, new_record
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.core.signals import Refused, Retry
from semel.runtime.app_ledger import AppLedger
from semel.runtime.attempt import Attempt, Interrupted
from semel.runtime.context import Context
from semel.runtime.definition import Definition
from semel.runtime.idling import Wait
from semel.runtime.invoke import Around, Invocation, describe
from semel.runtime.request import require_same_arguments
from semel.runtime.workflow import Pass, current_pass
from semel.store import rows
from semel.store.database import Tx
from semel.store.journal import Answer, Question, Send

LONGEST_SECONDS = 30.0


class Verdict(NamedTuple):
    # "unsure": it waits before it has asked for all of its earlier children.
    kind: Literal["fits", "unsure", "diverges", "conflicts", "fails"]
    text: str | None = None


class _UnwrittenAttempt(Attempt):
    def __init__(self, app: AppLedger, action: Definition, record: Record) -> None:
        self.app, self.ledger, self.host = app, app.ledger, app.host
        self.action, self.record, self.id, self.ends_at = action, record, "", None

    async def note(self, notes: dict[str, Any]) -> None:
        """The context itself remembers them."""

    def change(self, apply: Callable[[Record, float], object]) -> None:
        """Nothing is written."""


class Rehearsal(Pass):
    conflict: str | None = None

    def adopt_at_once(self, action: Definition, child: Draft, awaited: bool) -> bool:
        return False

    async def adopt(
        self, action: Definition, children: Sequence[Draft], *, awaited: bool
    ) -> list[Record]:
        """A child that is not in the ledger is made up, and stays pending."""
        found = await super().adopt(action, children, awaited=awaited)
        if found is None:
            with self.at_work():
                found = await self.attempt.ledger.read(lambda tx: _look_up(tx, children))
        for child, record in zip(children, found, strict=True):
            try:
                require_same_arguments(action, child, record)
            except errors.KeyConflict as conflict:  # which the workflow may go on to catch
                self.conflict = self.conflict or str(conflict).removesuffix("; nothing was changed")
        return found

    async def wait_for(self, child: Record, limit: tuple[str, float] | None = None) -> Record:
        if self._wait_on(child, limit) is None:
            return child
        if limit is not None and self.earlier.all_unasked():
            raise TimeoutError  # as it did in the pass that went on to those
        await self._stop_here()

    async def ask(self, question: Question) -> tuple[float, int]:
        """A sleep is skipped, as the steps after it may not fit either."""
        if question.signal is None and (question.value or self.earlier.all_unasked()):
            question.answer = Answer(0.0, question.position, question.value)
        return 0.0, 0

    async def wait_for_signal(self, wait: Wait) -> None:
        await self._stop_here()

    async def move_past_failures(self) -> None:
        """Nothing is written."""

    async def send(self, op: Send) -> None:
        op.signal.is_new = True

    async def _stop_here(self) -> NoReturn:
        await self._hold(Wait("It waits."), self.loop.create_future)
        raise Interrupted


async def _look_up(tx: Tx, children: Sequence[Draft]) -> list[Record]:
    held = await rows.by_keys(tx, [(child.app, child.action, child.key) for child in children])
    await rows.with_stories(tx, list(held.values()))
    found = [held.get((child.app, child.action, child.key)) for child in children]
    return [
        new_record(child, 0.0) if record is None or record.facts.retry_when_asked else record
        for child, record in zip(children, found, strict=True)
    ]


async def rehearse(
    app: AppLedger, action: Definition, record: Record, deps: Any, arounds: Sequence[Around]
) -> Verdict:
    """Call it in a task of its own."""
    if record.facts.accepted_version > action.terms.version:
        accepted, declared = record.facts.accepted_version, action.terms.version
        return Verdict("conflicts", f"It has version {accepted}, and the code has {declared}.")
    try:
        values = action.codec.arguments.load(record.args or "")
    except Exception as error:  # a user's validator may raise anything
        cause = without_secrets(explain(error), record)
        return Verdict("conflicts", f"Its arguments no longer fit: {cause}")
    attempt = _UnwrittenAttempt(app, action, record)
    rehearsal = Rehearsal(attempt)
    await rehearsal.read_ahead()
    current_pass.set(rehearsal)
    attempt.task = asyncio.current_task() if action.is_async else None
    call = Invocation(
        action.handler, Context(record, deps, None, app.host, attempt), values, record
    )
    try:
        async with asyncio.timeout(LONGEST_SECONDS) as limit:
            await call.run(app.host, arounds, threaded=not action.is_async)
    finally:
        attempt.task = None
        rehearsal.end()
    if limit.expired():
        return Verdict("fails", f"The pass did not end within {LONGEST_SECONDS:g} s.")
    call.require_ended()
    verdict = _verdict(rehearsal, call.error)
    return verdict._replace(text=verdict.text and without_secrets(verdict.text, record))


def _verdict(rehearsal: Rehearsal, error: BaseException | None) -> Verdict:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Interrupted) and isinstance(error.__cause__, errors.Unavailable):
        raise error.__cause__
    parked = rehearsal.parked
    if rehearsal.conflict:
        return Verdict("conflicts", f"{rehearsal.conflict}.")
    if parked is not None and parked.unasked:
        return Verdict("diverges", parked.why.removeprefix(parking.DIVERGED_REASON))
    ordinary = (answers.CommandError, Refused, Retry, *rehearsal.attempt.action.declared.refuse_on)
    # The ledger refuses any other write, such as an event, as if it were shutting down.
    is_cut_short = parked is not None or isinstance(error, errors.ShuttingDown)
    if is_cut_short and (unasked := rehearsal.earlier.all_unasked()):
        return Verdict("unsure", f"It waits before it has asked for {unasked[0].key!r} again.")
    if is_cut_short or error is None or isinstance(error, ordinary):
        return Verdict("fits")
    return Verdict("fails", describe(error))
