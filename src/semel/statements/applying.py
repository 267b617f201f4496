"""Writes what a comparison found: it settles commands, and enters findings for a person.

Each batch is a transaction of its own, so that workers get their turn. Every step can be repeated,
so after a crash the statement is simply applied again.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from functools import partial

from semel.core import decisions, identity, reports
from semel.core.decisions import Signature
from semel.core.errors import NotAllowed
from semel.core.limits import cut_reason
from semel.core.record import Record
from semel.core.rule import WAITING
from semel.core.statement import Item
from semel.kernel import Session, audit, lock_for_decision, retry, with_stories
from semel.statements import tables
from semel.statements.judging import Match
from semel.statements.matching import GIVES_RESULT, Comparison, listed_as
from semel.statements.tables import FindingRow, StatementRow

_BATCH_COMMANDS = 50
_PAUSE_SECONDS = 0.002
_FINDINGS = ("missing", "twice", "differs")
# What shows that something happened goes first: a crash halfway then leaves the safer half done.
_ACTED_ON = ("contradicted", "happened", GIVES_RESULT, *_FINDINGS, "did_not_happen")
_AFTERWARDS = "applied "


def kinds_of(name: str, *, applied: bool) -> list[str]:
    """The lists of the scratch file that make up one list of the report."""
    kinds = [name, GIVES_RESULT] if name == "agreed" else [name]
    if not applied:
        return kinds
    return [*(k for k in kinds if k not in _ACTED_ON), *(_AFTERWARDS + k for k in kinds)]


class Application:
    def __init__(self, found: Comparison, by: Signature, *, then_retry: bool) -> None:
        self._found = found
        self._engine = found.engine
        self._then_retry = then_retry
        self._not_retried: dict[str, str] = {}  # why, by id
        about = f"the statement {found.statement.name} (SHA-256 {found.statement.digest})"
        self._by = Signature(by.actor, cut_reason(f"{about}: {by.note}" if by.note else about))

    async def run(self) -> None:
        scratch, transact = self._found.scratch, self._engine.ledger.transact
        await transact(self._note_application, repeatable=True)
        for kind in _ACTED_ON:
            for page in scratch.pages(kind, _BATCH_COMMANDS):
                listed = await self._settle_batch(kind, page)
                scratch.add_items((_AFTERWARDS + name, seq, item) for name, seq, item in listed)
                await asyncio.sleep(_PAUSE_SECONDS)
        for page in scratch.pages("unknown"):
            await transact(partial(self._enter_unknown, page), repeatable=True)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _note_application(self, session: Session) -> None:
        found, statement = self._found, self._found.statement
        until = statement.covers[-1].end if statement.covers else None
        named = self._engine.registry.name, found.stored_name, statement.digest, statement.name
        row = StatementRow(*named, found.lines, until, session.now, self._by.actor)
        if await tables.note_application(session.tx, row):
            await audit.add(session.tx, session.now, row.app, "settled", self._by, row.action)

    async def _settle_batch(
        self, kind: str, page: list[tuple[int, Item]]
    ) -> list[tuple[str, int, Item]]:
        matches = self._found.scratch.matches_of([seq for seq, _ in page])

        async def step(session: Session) -> list[tuple[str, int, Item]]:
            locked = await session.load(item.id for _, item in page if item.id)
            listed = []
            for command in locked:
                record = await lock_for_decision(session, self._engine, command, Signature())
                if entry := await self._settle(session, record, matches[record.seq], kind):
                    listed.append(entry)
            return listed

        while True:
            try:
                return await self._engine.ledger.transact(step)
            except _RetryRefused as refusal:  # which has rolled back whatever the retry had begun
                self._not_retried[refusal.command] = refusal.why

    async def _settle(
        self, session: Session, record: Record, matches: Sequence[Match], reported_as: str
    ) -> tuple[str, int, Item] | None:
        """The command may have changed since the report, so it is judged again under its lock."""
        if record.unknowns:
            await with_stories(session.tx, [record])
        if (listed := listed_as(self._found, record, matches)) is None:
            return None
        kind, seq, item = listed
        match = self._found.verdict(record, matches).match
        if kind == "did_not_happen":
            if reported_as != kind:
                return "undecided", seq, item._replace(reason="It changed after the report.")
            item = item._replace(reason=await self._rule_out(session, record))
        elif kind == GIVES_RESULT and match is not None and match.result is not None:
            decisions.supply_result(record, match.result, self._by, session.now)
        elif kind in ("happened", "contradicted") and match is not None:
            if kind == "happened" or await self._is_news(session, record, match):
                self._confirm(session, record, match)
        elif kind in _FINDINGS:
            finding = self._finding(session, kind, item, item.reason)
            if kind == "differs" and match is not None:  # its reason quotes the arguments
                finding = finding._replace(id=tables.OF_VALUES + finding.id[1:])
            await tables.add_findings(session.tx, [finding])
            # Something did happen under its token, so a command that still waits must not run.
            if match is not None and record.state in WAITING and not record.facts.doubts:
                self._confirm(session, record, match._replace(result=None))
        return kind, seq, item

    def _confirm(self, session: Session, record: Record, match: Match) -> None:
        assert match.generation is not None
        result, why = match.result, match.why_no_result
        reports.listed(record, match.generation, result, why, self._by, session.now)

    async def _is_news(self, session: Session, record: Record, match: Match) -> bool:
        """Whether this conflict is new. A finding records it, so that it is flagged only once.

        The finding is entered as dismissed, because the conflict itself asks for a person.
        """
        item = Item(record.id, None, None, match.place, match.reference, "It was ruled out.")
        finding = self._finding(session, "contradicted", item, match.generation)
        closed = finding._replace(dismissed_at=session.now, note="It is flagged as a conflict.")
        return bool(await tables.add_findings(session.tx, [closed]))

    async def _rule_out(self, session: Session, record: Record) -> str | None:
        decisions.resolve_absent(record, self._by, session.now)
        if why := self._not_retried.get(record.id):
            return f"It was not retried: {why}."
        if self._then_retry:
            try:
                await retry(session, self._engine, record.id, self._by)
            except NotAllowed as error:
                raise _RetryRefused(record.id, str(error)) from None
        return None

    async def _enter_unknown(self, page: list[tuple[int, Item]], session: Session) -> None:
        digest = self._found.statement.digest
        rows = [self._finding(session, "unknown", item, [digest, item.places]) for _, item in page]
        await tables.add_findings(session.tx, rows)

    def _finding(self, session: Session, kind: str, item: Item, what: object) -> FindingRow:
        """Its id is made of what was found, so that no later statement raises the same again."""
        named, statement = (
            (self._engine.registry.name, self._found.stored_name),
            self._found.statement,
        )
        id = identity.text_digest(json.dumps([*named, kind, item.id, what]))
        where = f" See {item.places}: {item.reference!r}" if item.places else ""
        words = cut_reason(f"{item.reason}{where}")
        return FindingRow(
            id, *named, kind, item.id, statement.name, statement.digest, words, session.now
        )


class _RetryRefused(Exception):
    def __init__(self, command: str, why: str) -> None:
        self.command, self.why = command, why
