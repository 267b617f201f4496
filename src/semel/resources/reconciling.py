"""Asks an action which of its resources are gone. Anything short of a clear "gone" is in force."""

from __future__ import annotations

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from semel import kernel
from semel.core.payload import scrubbed
from semel.core.record import Record
from semel.core.rule import WAITING, State
from semel.kernel import Context, Session, Tx, context_state, describe
from semel.plans.tables import runs
from semel.resources import tables
from semel.resources.model import Resource
from semel.resources.reverting import as_resource, call, orphaned_line, tell
from semel.resources.tables import IN_FORCE, ORPHANED, ResourceRow

log = logging.getLogger("semel")

HANDED_AT_ONCE = 500
# The request of a command in doubt may still arrive, so for this long "gone" is not believed.
_TRUST_ABSENCE_SECONDS = 60.0


async def ask(ctx: Context, action: str, function: Callable[..., Any]) -> dict[str, int]:
    engine = context_state(ctx).own_attempt("reconcile").app
    app, stored = engine.registry.name, engine.stored_name(action)
    asked = orphaned = 0
    after = None
    while True:
        page, candidates = await engine.ledger.read(partial(_page, app, stored, after))
        if gone := await _gone(ctx, action, function, candidates):
            orphaned += await engine.ledger.transact(partial(_orphan, gone))
        asked += len(page)
        if len(page) < HANDED_AT_ONCE:
            break
        after = page[-1].id
    counts = {"asked": asked, "in_force": asked - orphaned, "orphaned": orphaned}
    log.info("reconciled %s: %d asked about, %d in force, %d orphaned", action, *counts.values())
    return counts


async def _page(
    app: str, action: str, after: str | None, tx: Tx
) -> tuple[list[ResourceRow], list[ResourceRow]]:
    """The next resources in force, and those of them that an answer could be trusted about."""
    page = await tables.find(tx, HANDED_AT_ONCE, after, app=app, action=action, state=IN_FORCE)
    ids = {command for row in page for command in (row.command, row.revert_command) if command}
    now, found = await tx.now(), await kernel.commands_by_id(tx, ids)
    being_created = {record.id for record in found if _may_yet_create(record, now)}
    # A revert that was cut short may be the very reason why the target says "gone".
    live = {r.id for r in found if r.live or (r.state in WAITING and r.facts.doubts)}
    steady = (
        row for row in page if row.command not in being_created and row.revert_command not in live
    )
    return page, [row for row in steady if row.stamp is not None]


def _may_yet_create(record: Record, now: float) -> bool:
    if record.state == State.IN_DOUBT and now < record.facts.absent_from + _TRUST_ABSENCE_SECONDS:
        return True
    return bool(record.live) or record.state in WAITING


async def _gone(
    ctx: Context, action: str, function: Callable[..., Any], candidates: list[ResourceRow]
) -> list[ResourceRow]:
    if not candidates:
        return []
    try:
        answer = await call(ctx, function, [as_resource(row) for row in candidates])
        if isinstance(answer, Mapping):  # its keys would name those in force as well
            raise TypeError("return a list of the resources that are gone, not a mapping")
        said = [answer] if isinstance(answer, str | Resource) else list(answer or ())
    except Exception as error:
        cause = describe(error)
        for row in candidates:
            cause = scrubbed(cause, row.payload, json.loads(row.secrets))
        log.warning("reconciling %s failed, so its resources stay in force: %r", action, cause)
        return []
    ids = {item.id for item in said if isinstance(item, Resource)}
    refs = {item for item in said if isinstance(item, str)}
    stamps = defaultdict(set)
    for row in candidates:
        stamps[row.ref].add(row.stamp)
    # A restarted target may reuse a ref, and a bare ref does not say which resource is gone.
    if unclear := {ref for ref in refs if len(stamps[ref]) > 1}:
        advice = "reconciling %s: %d refs have several stamps and stay in force; return resources"
        log.warning(advice, action, len(unclear))
        refs -= unclear
    return [row for row in candidates if row.id in ids or row.ref in refs]


async def _orphan(gone: list[ResourceRow], session: Session) -> int:
    count = 0
    for row in sorted(gone, key=lambda row: row.run or ""):
        run = await runs.lock(session.tx, row.run)
        if await tables.change_if_in_force(session.tx, row, ORPHANED):
            count += 1
            await tell(session, run, orphaned_line(row), news=True)
    return count
