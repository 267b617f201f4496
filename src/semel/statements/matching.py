"""Holds a statement against the ledger, and fills the report's lists. It settles nothing.

The work is done in small pieces on the caller's loop, with a pause after each, so that a worker on
the same loop goes on. A thread would be no better, as it would hold the interpreter's lock.
"""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import json
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from semel.core import identity
from semel.core.checks import LOST_RETRIES
from semel.core.errors import InvalidInput
from semel.core.limits import cut_reason
from semel.core.record import Record
from semel.core.rule import State
from semel.core.spelling import suggestion
from semel.core.statement import Item
from semel.kernel import (
    Definition,
    Engine,
    Tx,
    attempted,
    recover_live,
    select_commands,
    stored_result,
    with_stories,
)
from semel.loops import in_thread
from semel.statements import references, tables
from semel.statements.comparing import as_json
from semel.statements.judging import Match, Period, Verdict, judge, places, shown
from semel.statements.model import (
    MOST_LINES,
    REFERENCE_CHARS,
    Entry,
    Span,
    Statement,
    Status,
    common,
)
from semel.statements.scratch import Scratch, Token

_PIECE_ROWS = 250
_PAUSE_SECONDS = 0.001
_REFERENCE_SHOWN = 500
# Commands that are agreed, and that lack the result which their line gives.
GIVES_RESULT = "gives_result"


@dataclass
class Comparison:
    engine: Engine
    action: Definition
    stored_name: str
    statement: Statement
    scratch: Scratch
    lines: int = 0
    period: Period = Period((), 0.0)  # noqa: RUF009 (it is frozen)
    warning: str | None = None
    lacks_most: bool = False  # of the commands that are known to have happened in its period

    def verdict(self, record: Record, matches: Sequence[Match]) -> Verdict:
        verdict = judge(record, matches, self.period, self.action.codec)
        if self.warning and verdict.kind in ("happened", "did_not_happen"):
            return Verdict("undecided", "This looks like the wrong file.")
        if self.lacks_most and verdict.kind == "did_not_happen":
            return Verdict("undecided", "The statement lacks most of what did happen, too.")
        return verdict


async def compare(
    engine: Engine, action: Definition, statement: Statement, lag: float
) -> Comparison:
    found = Comparison(engine, action, engine.stored_name(action.name), statement, Scratch())
    # After a crash its commands still say "running", until somebody notices.
    await recover_live(engine, found.stored_name)
    await _hash_commands(found)
    await in_thread(engine.host, found.scratch.index_tokens)
    await _match_lines(found)
    await in_thread(engine.host, found.scratch.index_matches)
    found.period = await _period(found, lag)
    found.warning = await in_thread(engine.host, partial(_why_the_wrong_file, found))
    found.lacks_most = await in_thread(engine.host, partial(_lacks_most, found))
    await _judge_commands(found)
    return found


async def records_at(tx: Tx, seqs: Sequence[int]) -> list[Record]:
    """Those in doubt come with their history, which says when their attempts began."""
    records = await select_commands(tx, "WHERE seq IN (?*) ORDER BY seq", list(seqs))
    if doubted := [record for record in records if record.unknowns]:
        await with_stories(tx, doubted)
    return records


async def _hash_commands(found: Comparison) -> None:
    """A token has no column, so that accepting a command pays for no index on it."""
    engine, app, action = found.engine, found.engine.registry.name, found.stored_name
    async for page in attempted.pages(engine.ledger.peek, app, action, _PIECE_ROWS):
        doubted = [row.seq for row in page if row.unknowns and row.state != State.SUCCEEDED]
        records = await engine.ledger.peek(partial(records_at, seqs=doubted)) if doubted else []
        # A restored ledger may have forgotten the retries that gave a command later tokens.
        ahead = {r.seq: LOST_RETRIES for r in records if r.facts.tokens_ahead is not None}
        tokens = [
            Token(identity.token(app, action, row.key, n), row.seq, n, not row.has_result)
            for row in page
            for n in range(row.generation + 1 + ahead.get(row.seq, 0))
        ]
        seqs = set(doubted)
        halves = [(h, t.seq) for t in tokens if t.seq in seqs for h in references.halves(t.token)]
        found.scratch.add_tokens(tokens, halves)
        found.scratch.add_commands(
            (r.seq, r.state == State.SUCCEEDED, r.seq in seqs, r.acted_from, r.finished_at)
            for r in page
        )
        await asyncio.sleep(_PAUSE_SECONDS)


async def _pieces(entries: Iterable[Entry] | AsyncIterable[Entry]) -> AsyncIterator[list[Entry]]:
    if isinstance(entries, Iterable):
        remaining = iter(entries)
        while piece := list(itertools.islice(remaining, _PIECE_ROWS)):
            yield piece
        return
    piece = []
    async for entry in entries:
        piece.append(entry)
        if len(piece) == _PIECE_ROWS:
            yield piece
            piece = []
    yield piece


async def _match_lines(found: Comparison) -> None:
    statement, digest = found.statement, hashlib.sha256()
    async for piece in _pieces(statement.entries):
        found.lines += len(piece)
        if found.lines > MOST_LINES:
            raise InvalidInput(f"{statement.name} has more than {MOST_LINES:,} lines; split it")
        piece = [_checked(found.action, entry) for entry in piece]
        if not statement.digest:
            digest.update(json.dumps([(e.reference, e.fields) for e in piece]).encode())
        _match_piece(found, piece)
        await asyncio.sleep(_PAUSE_SECONDS)
    digest.update(json.dumps(statement.covers).encode())
    statement.digest = statement.digest or digest.hexdigest()


def _checked(action: Definition, entry: Entry) -> Entry:
    """With its fields as JSON. One that is None says nothing, as an empty cell does."""
    reference, parameters = entry.reference, action.codec.parameters
    if not isinstance(reference, str):
        raise InvalidInput(f"{entry.place}: a reference is text, not {type(reference).__name__}")
    if len(reference) > REFERENCE_CHARS:
        raise InvalidInput(f"{entry.place}: its reference is over {REFERENCE_CHARS:,} characters")
    fields = {}
    for name, value in entry.fields.items():
        if name not in parameters:
            hint = suggestion(name, parameters)
            raise InvalidInput(f"{entry.place}: {action.name} has no argument {name!r:.80}{hint}")
        try:
            if value is not None:
                fields[name] = as_json(value)
        except ValueError:
            cause = f"{name} is a {type(value).__name__}, which cannot be compared"
            raise InvalidInput(f"{entry.place}: {cause}") from None
    return Entry(entry.place, reference, fields, entry.result, entry.status)


def _match_piece(found: Comparison, piece: list[Entry]) -> None:
    scratch = found.scratch
    candidates = [references.candidates(entry.reference) for entry in piece]
    known = scratch.tokens_among(set().union(*candidates))
    matches, unmatched = [], []
    for entry, tokens in zip(piece, candidates, strict=True):
        held = [known[token] for token in tokens if token in known]
        matches += [(token.seq, _match(found.action, entry, token)) for token in held]
        if not held:
            unmatched.append(entry)
    for entry in unmatched:
        if pieces := references.candidates(entry.reference, references.HALF_CHARS):
            part = Match(entry.place, _shown(entry), None, entry.status, {}, None, None)
            matches += [(seq, part) for seq in set(scratch.halves_among(pieces).values())]
    scratch.add_matches(matches)
    scratch.add_items(
        ("unknown", None, Item(None, None, None, entry.place, _shown(entry), _about(entry)))
        for entry in unmatched
        if entry.status in (Status.BOOKED, Status.REVERSED)
    )


def _shown(entry: Entry) -> str:
    return cut_reason(entry.reference[:_REFERENCE_SHOWN])


def _about(entry: Entry) -> str:
    what = "reversal" if entry.status == Status.REVERSED else "line"
    return f"No command has a token that this {what} holds."


def _match(action: Definition, entry: Entry, token: Token) -> Match:
    result = why = None
    if token.wants_result:
        result, why = stored_result(action.codec, entry.result, from_outside=True)
        if result is None and entry.result is None:
            why = "It is on the statement, which gave no result."
    return Match(
        entry.place, _shown(entry), token.generation, entry.status, entry.fields, result, why
    )


async def _period(found: Comparison, lag: float) -> Period:
    statement, app = found.statement, found.engine.registry.name
    if statement.incomplete or not statement.covers:
        return Period((), lag, statement.incomplete or "The statement does not say what it covers.")

    async def known_at(tx: Tx) -> float:
        first = await tables.first_application(tx, app, found.stored_name, statement.digest)
        was_early = first is not None and first.applied_at < (first.covers_until or 0.0)
        return first.applied_at if first and was_early else await tx.now()

    # A statement cannot list what was booked after it came into our hands, however often it is
    # applied again later.
    latest = await found.engine.ledger.read(known_at, quick=True)
    if statement.covers[-1].end <= latest:
        return Period(statement.covers, lag)
    limit = f"The statement can tell nothing of the time after {shown(latest)}."
    return Period(common(statement.covers, [Span(0.0, latest)]), lag, limit)


def _why_the_wrong_file(found: Comparison) -> str | None:
    spans, count = found.period.spans, found.scratch.count_succeeded
    # If nothing matches, also count the commands that might have been booked after its period.
    lag = found.period.lag if found.scratch.has_matches() else 0.0
    counts = [count(span.start, span.end - lag) for span in spans]
    covered = sum(total for total, _ in counts)
    if not covered or any(matched for _, matched in counts):
        return None
    return (
        f"This looks like the wrong file: it has none of the {covered:,} command(s) of "
        f"{found.action.name} that succeeded in its period. It settles nothing."
    )


def _lacks_most(found: Comparison) -> bool:
    """Whether it lacks most of the commands that succeeded, as one page of an export would."""
    spans, lag = found.period.spans, found.period.lag
    counts = [found.scratch.count_succeeded(span.start, span.end - lag) for span in spans]
    return 2 * sum(matched for _, matched in counts) < sum(total for total, _ in counts)


async def _judge_commands(found: Comparison) -> None:
    spans = found.period.spans or [Span(0.0, 0.0)]
    for seqs in found.scratch.concerned(spans[0].start, spans[-1].end):
        if seqs:
            records = await found.engine.ledger.peek(partial(records_at, seqs=seqs))
            matches = found.scratch.matches_of(seqs)
            listed = (listed_as(found, record, matches[record.seq]) for record in records)
            found.scratch.add_items(filter(None, listed))
        await asyncio.sleep(_PAUSE_SECONDS)


def listed_as(
    found: Comparison, record: Record, matches: Sequence[Match]
) -> tuple[str, int, Item] | None:
    kind, reason, match = found.verdict(record, matches)
    if kind is None:
        return None
    if kind == "agreed" and record.lacks_result and match is not None and match.result:
        kind = GIVES_RESULT
    where, reference = (places(matches), matches[0].reference) if matches else (None, None)
    return kind, record.seq, Item(record.id, record.key, record.token, where, reference, reason)
