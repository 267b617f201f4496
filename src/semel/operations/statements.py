"""Settling from statement files, and the findings that statements leave."""

from __future__ import annotations

from semel.runtime.engine import Engine
from semel.statements import tables
from semel.statements.door import apply_to_ledger, examine, report
from semel.statements.findings import (
    KINDS,
    Finding,
    as_json,
    dismiss,
    dismiss_all,
    filters_of,
    open_findings,
)
from semel.statements.formats.files import MOST_FILES, Choices, Files, zone_named
from semel.statements.judging import shown as shown_time
from semel.statements.matching import Comparison
from semel.statements.wording import MEANINGS, about_the_files

__all__ = [
    "KINDS",
    "MEANINGS",
    "MOST_FILES",
    "Choices",
    "Files",
    "Finding",
    "about_the_files",
    "apply_to_ledger",
    "apps_with_findings",
    "as_json",
    "dismiss",
    "dismiss_all",
    "examine",
    "filters_of",
    "first_application",
    "latest_applied",
    "open_findings",
    "report",
    "shown_time",
    "zone_named",
]


async def apps_with_findings(engine: Engine) -> list[str]:
    tallies = await engine.ledger.read(lambda tx: tables.tallies(tx, engine.scope))
    return sorted({app for app, *_ in tallies})


async def latest_applied(engine: Engine, most: int) -> list[tables.StatementRow]:
    app = engine.registry.name
    return await engine.ledger.read(lambda tx: tables.latest_applications(tx, app, most))


async def first_application(found: Comparison) -> tables.StatementRow | None:
    named = found.engine.registry.name, found.stored_name, found.statement.digest
    return await found.engine.ledger.read(lambda tx: tables.first_application(tx, *named))
