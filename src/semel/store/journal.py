"""What a workflow was told by its sleeps, receives and remembered values, and its open timers.

Each of those calls is a *question* with a name of its own. It is answered once, under the lock of
the workflow's row, and every later pass gets that answer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from semel.core import attempts, parking
from semel.core.errors import InvalidInput
from semel.core.payload import Payload
from semel.core.record import Record
from semel.store import signals
from semel.store.database import Batch, Row, Tx
from semel.store.ops import Grouped
from semel.store.session import Session
from semel.store.signals import Signal, from_column, to_column

# A larger value is not read ahead when a pass begins, but when it is asked for.
READ_AHEAD_CHARS = 4_096
_KEYS = "workflow text, question text"
_SAME = "t.workflow = batch.workflow AND t.question = batch.question"


class Answer(NamedTuple):
    at: float
    position: int  # among the workflow's answers
    value: Payload | None  # None for the end of a sleep, and for a timeout


@dataclass(slots=True)
class Question:
    """With a `value` it is a remember, with a `signal` a receive, and otherwise a sleep."""

    name: str
    seconds: float | None = None  # from when it was first asked
    date: float | None = None
    signal: str | None = None
    # Turns a signal into the answer, or raises `InvalidInput`, which leaves it for other code.
    accept: Callable[[Payload], Payload] | None = None
    value: Payload | None = None
    position: int = 0
    # Set by `ask`.
    answer: Answer | None = None
    ends_at: float | None = None  # while it has no answer
    passed_over: list[str] = field(default_factory=list)  # about each signal that did not fit


Asked = tuple[Record, Question]


async def ask(session: Session, asked: Sequence[Asked]) -> None:
    """Answer those that can be answered now, for workflows that the session has locked."""
    tx, now = session.tx, session.now
    known = await _look_up(tx, "t.at, t.position, t.value", "semel_answers", asked)
    for workflow, question in asked:
        row = known.get((workflow.id, question.name))
        question.answer = None if row is None else _answer(row)
        question.ends_at, question.passed_over = None, []
    asked = [(workflow, question) for workflow, question in asked if question.answer is None]
    timed = [(w, q) for w, q in asked if q.seconds is not None or q.date is not None]
    timers = await _look_up(tx, "t.ends_at", "semel_timers", timed)
    for workflow, question in timed:
        first = question.date if question.seconds is None else now + question.seconds
        question.ends_at = timers.get((workflow.id, question.name), [first])[0]
    received = await _receive(session, [(w, q) for w, q in asked if q.signal is not None])
    answers, ended, begun = [], [], []
    for workflow, question in asked:
        key = (workflow.id, question.name)
        signal, value = received.get(key, (None, question.value))
        if value is not None or (question.ends_at is not None and question.ends_at <= now):
            question.answer, question.ends_at = Answer(now, question.position, value), None
            answers.append((*key, now, question.position, signal, value and to_column(value)))
            ended += [key] if key in timers else []
            if question.signal is not None and value is None:
                parking.timed_out(workflow, question.signal, question.passed_over, now)
        elif question.ends_at is not None and key not in timers:
            begun.append((*key, question.ends_at, int(question.seconds is not None)))
    await tx.run(
        "INSERT INTO semel_answers SELECT * FROM batch",
        batch=Batch(f"{_KEYS}, at float8, position int4, signal text, value text", answers),
    )
    await tx.run(
        "INSERT INTO semel_timers SELECT * FROM batch",
        batch=Batch(f"{_KEYS}, ends_at float8, relative int4", begun),
    )
    await tx.run(
        "DELETE FROM semel_timers WHERE (workflow, question) IN (SELECT * FROM batch)",
        batch=Batch(_KEYS, ended),
    )


def _answer(row: Row) -> Answer:
    return Answer(row[0], row[1], None if row[2] is None else from_column(row[2]))


async def _look_up(
    tx: Tx, columns: str, table: str, asked: Sequence[Asked]
) -> dict[tuple[str, str], Row]:
    found = await tx.rows(
        f"SELECT t.workflow, t.question, {columns} FROM batch CROSS JOIN {table} AS t"
        f" WHERE {_SAME}",
        batch=Batch(_KEYS, [(workflow.id, question.name) for workflow, question in asked]),
    )
    return {(row[0], row[1]): row[2:] for row in found}


async def _receive(
    session: Session, asked: Sequence[Asked]
) -> dict[tuple[str, str], tuple[str | None, Payload | None]]:
    """The oldest signal that came in time and fits, for each that has one."""
    received: dict[tuple[str, str], tuple[str | None, Payload | None]] = {}
    taken: dict[str, tuple[Record, str, str]] = {}
    looking: list[tuple[Record, Question, signals.Waiting | None]] = [(*a, None) for a in asked]
    while looking:
        wanted = [(workflow, question.signal or "", past) for workflow, question, past in looking]
        offers = zip(looking, await signals.next_waiting(session.tx, wanted), strict=True)
        looking = []
        for (workflow, question, _), offer in offers:
            if offer is None or (question.ends_at is not None and offer.sent_at > question.ends_at):
                continue
            value = None if offer.sending in taken else _accepted(question, offer)
            if value is None:
                looking.append((workflow, question, offer))
            else:
                received[workflow.id, question.name] = (offer.sending, value)
                taken[offer.sending] = (workflow, question.signal or "", offer.id)
    await signals.mark_received(session.tx, list(taken.values()))
    return received


def _accepted(question: Question, offer: signals.Waiting) -> Payload | None:
    try:
        return question.accept(offer.payload) if question.accept else offer.payload
    except InvalidInput as error:
        question.passed_over.append(f"The signal {offer.id!r} was passed over: {error}.")
        return None


class Ask(Grouped):
    """A question from a pass. `version` stays None if that pass is over."""

    version: int | None = None  # of the workflow, after the question
    now = 0.0

    def __init__(self, workflow: str, attempt_id: str, question: Question) -> None:
        self.workflow, self.attempt_id, self.question = workflow, attempt_id, question
        super().__init__(len(question.value.text) if question.value else 0)

    @classmethod
    async def apply(cls, session: Session, ops: Sequence[Ask]) -> None:
        found = await session.load({op.workflow for op in ops})
        for op in ops:
            op.version = None
        current = [op for op in ops if attempts.may_go_on(found.get(op.workflow), op.attempt_id)]
        await ask(session, [(found[op.workflow], op.question) for op in current])
        for op in current:
            op.version, op.now = found[op.workflow].version, session.now


class Send(Grouped):
    def __init__(self, signal: Signal) -> None:
        self.signal = signal
        super().__init__(len(signal.payload.text))

    @classmethod
    async def apply(cls, session: Session, ops: Sequence[Send]) -> None:
        await signals.send(session, [op.signal for op in ops])


class Kept(NamedTuple):
    answers: dict[str, Answer | None]  # None if the value was too large to read ahead
    timers: dict[str, float]


async def read_ahead(tx: Tx, workflow: str) -> Kept:
    answers = await tx.rows(
        "SELECT question, at, position, CASE WHEN length(value) > ? THEN '' ELSE value END"
        " FROM semel_answers WHERE workflow = ?",
        *(READ_AHEAD_CHARS, workflow),
    )
    timers = await tx.rows(
        "SELECT question, ends_at FROM semel_timers WHERE workflow = ?", workflow
    )
    return Kept(
        {row[0]: None if row[3] == "" else _answer(row[1:]) for row in answers},
        {row[0]: row[1] for row in timers},
    )


async def read_answer(tx: Tx, workflow: Record, name: str) -> Answer | None:
    columns, asked = "t.at, t.position, t.value", [(workflow, Question(name))]
    return next(map(_answer, (await _look_up(tx, columns, "semel_answers", asked)).values()), None)


async def reset_timers(tx: Tx, workflow: str) -> None:
    """After a correction: their lengths may have come from the former arguments."""
    await tx.run("DELETE FROM semel_timers WHERE workflow = ?", workflow)


async def forget(tx: Tx, workflows: Sequence[Record], *, keep_signal_ids: bool = False) -> None:
    """For workflows that will never make another pass."""
    if ids := [workflow.id for workflow in workflows]:
        await tx.run("DELETE FROM semel_answers WHERE workflow IN (?*)", ids)
        await tx.run("DELETE FROM semel_timers WHERE workflow IN (?*)", ids)
        await signals.forget(tx, workflows, keep_ids=keep_signal_ids)
