"""`action.settle`, and the same for a statement that a face has read from a file."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from datetime import datetime

from semel.core.decisions import Signature
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.statement import LISTS, Line, StatementReport
from semel.kernel import Definition, Engine, current_pass, signature
from semel.statements.applying import Application, kinds_of
from semel.statements.matching import Comparison, compare
from semel.statements.model import Entry, Span, Statement
from semel.statements.scratch import Listing

Lines = Iterable[Line] | AsyncIterable[Line]


async def settle(
    engine: Engine,
    action: Definition,
    lines: Lines,
    *,
    covers: tuple[datetime, datetime] | None,
    apply: bool,
    retry: bool,
    lag: Duration,
    name: str,
    actor: str | None,
    note: str | None,
) -> StatementReport:
    for option, value in {"apply": apply, "retry": retry}.items():
        if not isinstance(value, bool):
            raise InvalidInput(f"{option} must be true or false, not {value!r:.80}")
    if retry and not apply:
        raise InvalidInput("retry=True has no effect without apply=True")
    by = signature(actor, note, None)
    statement = Statement(checked_name(name, "name"), _entries(lines), spans_of(covers))
    found = await examine(engine, action, statement, seconds(lag, "lag"))
    return await apply_to_ledger(found, by, retry=retry) if apply else report(found)


async def examine(
    engine: Engine, action: Definition, statement: Statement, lag: float
) -> Comparison:
    if action.terms.workflow:
        raise InvalidInput(
            f"{action.name} is a workflow, with no effect of its own; settle its steps"
        )
    if current_pass.get() is not None:
        raise InvalidInput("a workflow may run many times, so call settle from one of its steps")
    return await compare(engine, action, statement, lag)


async def apply_to_ledger(found: Comparison, by: Signature, *, retry: bool) -> StatementReport:
    if found.warning:
        return report(found)
    await Application(found, by, then_retry=retry).run()
    return report(found, applied=True)


def report(found: Comparison, *, applied: bool = False) -> StatementReport:
    lists = {name: Listing(found.scratch, *kinds_of(name, applied=applied)) for name in LISTS}
    return StatementReport(
        **lists,
        name=found.statement.name,
        digest=found.statement.digest,
        lines=found.lines,
        applied=applied,
        warning=found.warning,
    )


def spans_of(covers: object) -> list[Span]:
    if covers is None:
        return []
    moments = list(covers) if isinstance(covers, tuple | list) else []
    if len(moments) != 2 or not all(isinstance(m, datetime) and m.tzinfo for m in moments):
        raise InvalidInput("covers is (start, end): two datetimes that have a time zone")
    span = Span(*(moment.timestamp() for moment in moments))
    if span.start >= span.end:
        raise InvalidInput(f"covers must end after it starts, and {moments[1]} is not after that")
    return [span]


def _entries(lines: Lines) -> Iterator[Entry] | AsyncIterator[Entry]:
    if isinstance(lines, AsyncIterable):
        return _awaited_entries(lines)
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise InvalidInput("settle takes semel.Line objects; to read a file, use `semel settle`")
    return (_entry(number, line) for number, line in enumerate(lines, 1))


async def _awaited_entries(lines: AsyncIterable[Line]) -> AsyncIterator[Entry]:
    number = 0
    async for line in lines:
        yield _entry(number := number + 1, line)


def _entry(number: int, line: object) -> Entry:
    if not isinstance(line, Line):
        raise InvalidInput(f"line {number} is a {type(line).__name__}, not a semel.Line")
    return Entry(f"line {number}", line.reference, line.fields, line.result)
