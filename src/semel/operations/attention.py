"""Everything that waits for a person, across the kernel and the doors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from semel.core.record import Record
from semel.core.undoing import is_failed_undo as is_failed_undo
from semel.inbox.tables import letters
from semel.inbox.tables.letters import is_dead_letter as is_dead_letter
from semel.operations import actions, schedules
from semel.operations.runs import run_in
from semel.plans import views
from semel.plans.tables import runs
from semel.resources import tables as resources
from semel.resources.views import resource_list
from semel.runtime.engine import Engine
from semel.statements import tables as statements
from semel.statements.findings import Finding
from semel.statements.findings import views as finding_views
from semel.store import attention, rows, usage, workers
from semel.store.attention import MOST_COUNTED as MOST_COUNTED
from semel.store.attention import BlockedLane
from semel.store.database import Tx
from semel.store.policy import Pause

KINDS = (
    "doubts",
    "conflicts",
    "findings",
    "approvals",
    "diverged",
    "undos",
    "letters",
    "runs",
    "actions",
    "lanes",
    "reverts",
)
MOST_LANES = 100


class Summary(NamedTuple):
    now: float  # by the ledger's clock
    counts: dict[str, int]  # by kind, but for "lanes", which cost more to count


@dataclass
class Needs:
    counts: dict[str, int]  # of every kind
    has_worker: bool
    commands: dict[str, list[Record]] = field(default_factory=dict)  # by kind, with histories
    runs: list[views.Json] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    lanes: list[tuple[BlockedLane, Record]] = field(default_factory=list)  # each with its blocker
    reverts: list[views.Json] = field(default_factory=list)  # the resources
    findings: list[Finding] = field(default_factory=list)
    # These are not counted, as they pass by themselves.
    full_budgets: list[str] = field(default_factory=list)
    quiet_schedules: list[str] = field(default_factory=list)


async def summary(engine: Engine) -> Summary:
    async def read(tx: Tx) -> Summary:
        return Summary(await tx.now(), await attention.counts(tx, engine.registry.name))

    found = await engine.ledger.read(read)
    found.counts["actions"] = len(await actions.pauses(engine))
    return found


async def needs(
    engine: Engine, counts: Mapping[str, int], only: str | None, most: int, after: int
) -> Needs:
    """The oldest of each kind, or `only` of one. Commands are those whose `seq` is past `after`.

    `counts` come from `summary`. A kind of which they show none is not read.
    """
    app = engine.registry.name

    async def read(tx: Tx) -> Needs:
        lanes = await attention.blocked_lanes(tx, app, MOST_LANES)
        counted = {**counts, "lanes": len(lanes)}
        has_worker = any(w.alive and w.state == "active" for w in await workers.read_all(tx, app))
        found = Needs({kind: counted[kind] for kind in KINDS}, has_worker)
        found.full_budgets = await usage.budgets_waited_for(tx, app)
        found.quiet_schedules = await schedules.quiet(tx, app)
        for kind in (kind for kind in KINDS if counted[kind] and only in (None, kind)):
            if kind == "lanes":
                found.lanes = await _with_blockers(tx, lanes[:most])
            elif kind == "runs":
                found.runs = [await run_in(tx, app, id) for id in await runs.paused(tx, app, most)]
            elif kind == "reverts":
                failed = await resources.with_failed_revert(tx, app, most)
                found.reverts = await resource_list(tx, failed)
            elif kind == "findings":
                oldest = await statements.open_findings(tx, statements.Filters(app), None, most)
                found.findings = await finding_views(tx, engine, oldest)
            elif kind == "actions":
                paused = engine.ledger.policy.paused.values()
                found.pauses = [pause for pause in paused if pause.app == app][:most]
            else:
                found.commands[kind] = await _commands(tx, app, kind, most, after)
        return found

    return await engine.ledger.read(read)


async def _commands(tx: Tx, app: str, kind: str, most: int, after: int) -> list[Record]:
    if kind == "letters":
        return await rows.with_stories(tx, await letters.oldest(tx, app, most, after))
    return await rows.with_stories(tx, await attention.commands(tx, app, kind, most, after))


async def _with_blockers(tx: Tx, lanes: list[BlockedLane]) -> list[tuple[BlockedLane, Record]]:
    blockers = await rows.with_stories(tx, await rows.by_ids(tx, [lane.blocker for lane in lanes]))
    by_id = {record.id: record for record in blockers}
    return [(lane, by_id[lane.blocker]) for lane in lanes]
