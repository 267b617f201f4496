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
from semel.statements.formats.files import MOST_FILES, Choices, Files
from semel.statements.judging import shown as shown_time

__all__ = [
    "KINDS",
    "MOST_FILES",
    "Choices",
    "Files",
    "Finding",
    "apply_to_ledger",
    "apps_with_findings",
    "as_json",
    "dismiss",
    "dismiss_all",
    "examine",
    "filters_of",
    "open_findings",
    "report",
    "shown_time",
]


async def apps_with_findings(engine: Engine) -> list[str]:
    tallies = await engine.ledger.read(lambda tx: tables.tallies(tx, engine.scope))
    return sorted({app for app, *_ in tallies})
