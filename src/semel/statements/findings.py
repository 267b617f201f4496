"""Reading and dismissing what statements have left for a person."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from semel.core import limits
from semel.core.command import moment
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotFound
from semel.kernel import Engine, Session, Tx, audit, commands_by_id
from semel.statements import tables
from semel.statements.tables import Filters, FindingRow

KINDS = ("missing", "twice", "differs", "unknown")
_DISMISSED_AT_ONCE = 500


@dataclass(frozen=True)
class Finding:
    """Something on a statement, or absent from it, that a person must look into."""

    id: str
    kind: str
    action: str
    command: str | None  # its id; None for an unknown line
    key: str | None
    reason: str
    statement: str
    digest: str
    found_at: datetime
    dismissed_at: datetime | None
    dismissed_by: str | None


def as_json(finding: Finding) -> dict[str, Any]:
    times = {"foundAt": finding.found_at, "dismissedAt": finding.dismissed_at}
    return {
        **{name: value for name, value in vars(finding).items() if "_" not in name},
        **{name: time and time.isoformat() for name, time in times.items()},
        "dismissedBy": finding.dismissed_by,
    }


def filters_of(
    engine: Engine, app: str, action: str | None, kind: str | None, digest: str | None
) -> Filters:
    if kind not in (None, *KINDS):
        raise InvalidInput(f"kind must be one of {', '.join(KINDS)}, not {kind!r:.80}")
    if action is not None:
        action = engine.ledger.policy.stored_name(app, limits.checked_name(action, "action"))
    return Filters(app, action, kind, digest and limits.checked_name(digest, "digest"))


async def open_findings(
    engine: Engine, filters: Filters, after: str | None, limit: int
) -> list[Finding]:
    limits.checked_count(limit, "limit", limits.PAGE_ROWS)

    async def read(tx: Tx) -> list[Finding]:
        last = None if after is None else await _require(tx, engine, after)
        return await views(tx, engine, await tables.open_findings(tx, filters, last, limit))

    return await engine.ledger.read(read)


async def dismiss(engine: Engine, ids: Sequence[str], by: Signature) -> list[Finding]:
    """All of them, or none if one is unknown. Dismissing one again changes nothing."""

    async def step(session: Session) -> list[Finding]:
        tx = session.tx
        await _dismiss(session, [await _require(tx, engine, id) for id in dict.fromkeys(ids)], by)
        return await views(tx, engine, [await _require(tx, engine, id) for id in ids])

    return await engine.ledger.transact(step, repeatable=True)


async def dismiss_all(engine: Engine, filters: Filters, by: Signature) -> int:
    async def step(after: FindingRow | None, session: Session) -> tuple[int, FindingRow | None]:
        rows = await tables.open_findings(session.tx, filters, after, _DISMISSED_AT_ONCE)
        return await _dismiss(session, rows, by), rows[-1] if rows else None

    total, last = await engine.ledger.transact(partial(step, None), repeatable=True)
    while last is not None:
        count, last = await engine.ledger.transact(partial(step, last), repeatable=True)
        total += count
    return total


async def _dismiss(session: Session, rows: list[FindingRow], by: Signature) -> int:
    rows = [row for row in rows if row.dismissed_at is None]
    for row in rows:
        what = f"The finding {row.id} ({row.kind}) of the statement {row.statement}"
        await audit.add(
            session.tx, session.now, row.app, "dismissed", by, row.action, what, command=row.command
        )
    return await tables.dismiss(session.tx, [r.id for r in rows], session.now, by.actor, by.note)


async def _require(tx: Tx, engine: Engine, id: object) -> FindingRow:
    row = await tables.finding(tx, limits.storable(id)) if isinstance(id, str) else None
    if row is None or engine.scope not in (None, row.app):
        raise NotFound(f"there is no finding with the id {id!r:.80}")
    return row


async def views(tx: Tx, engine: Engine, rows: list[FindingRow]) -> list[Finding]:
    records = await commands_by_id(tx, {row.command for row in rows if row.command})
    keys: dict[str | None, str] = {record.id: record.key for record in records}
    return [
        Finding(
            row.id,
            row.kind,
            engine.ledger.policy.shown_name(row.app, row.action),
            row.command,
            keys.get(row.command),
            row.words,
            row.statement,
            row.digest,
            found_at=moment(row.found_at),
            dismissed_at=None if row.dismissed_at is None else moment(row.dismissed_at),
            dismissed_by=row.dismissed_by,
        )
        for row in rows
    ]
