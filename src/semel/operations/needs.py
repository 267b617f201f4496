"""Everything that waits for a person, as alerts tell of it."""

from __future__ import annotations

from semel.alerts.messages import Need
from semel.core.identity import UNDO_PREFIX
from semel.inbox.tables import letters
from semel.plans.tables import runs
from semel.resources import tables as resources
from semel.runtime.engine import Engine
from semel.statements import tables as statements
from semel.store import attention, policy, schedules, usage
from semel.store.database import Tx

MOST_OF_A_KIND = 10_000
# A doubt that has a check is left to it for this long beyond its `trust_absence_after`.
_CHECK_SECONDS = 60.0
_TICK_SECONDS = 7 * 86_400.0


async def survey(tx: Tx, engine: Engine, *, waits_for_checks: bool = True) -> list[Need]:
    app, now, known = engine.registry.name, await tx.now(), await policy.current(tx)
    found = []
    for kind in attention.COMMAND_KINDS:
        for row in await attention.newest(tx, app, kind, MOST_OF_A_KIND):
            check = (action := engine.by_stored_name.get(row.action)) and action.check
            if kind == "doubts" and check and waits_for_checks:
                if now < row.changed_at + (check.trust_absence_after or 0.0) + _CHECK_SECONDS:
                    found.append(Need("", _episode(row), ""))
                    continue
            name = known.shown_name(app, row.action).removeprefix(UNDO_PREFIX)
            found.append(Need(kind, _episode(row), name, page=f"commands/{row.id}"))
    for letter in await attention.newest_from(tx, letters.WAITING, app, MOST_OF_A_KIND):
        name = letter.action.removeprefix(letters.INBOX_PREFIX)
        found.append(Need("letters", _episode(letter), name, page=f"commands/{letter.id}"))
    for run in await runs.paused(tx, app, MOST_OF_A_KIND):
        found.append(Need("runs", run, "", page=f"runs/{run}"))
    for resource in await resources.with_failed_revert(tx, app, MOST_OF_A_KIND):
        found.append(Need("reverts", resource.id, known.shown_name(app, resource.action)))
    for pause in (pause for pause in known.paused.values() if pause.app == app):
        name = known.shown_name(app, pause.action)
        found.append(Need("actions", f"{pause.action}/{pause.at}", name))
    for used in (used for used in await usage.of_budgets(tx, app) if used.spent):
        name = used.budget.name
        found.append(Need("budgets", f"{name}/{used.period.start}", name, page="limits"))
    for name, line, ticks in await schedules.lost_ticks(
        tx, app, now - _TICK_SECONDS, MOST_OF_A_KIND
    ):
        found.append(Need("ticks", f"{name}/{line}", name, ticks, page="schedules"))
    for stored, digest, latest, count in await statements.open_by_statement(tx, app):
        name = known.shown_name(app, stored)
        found.append(Need("findings", f"{digest}/{stored}/{latest}", name, count, "?kind=findings"))
    return found


def _episode(command: attention.Waiting) -> str:
    """A command that is retried or corrected may come to need a person again."""
    return f"{command.id}/{command.attempt}/{command.generation}"
