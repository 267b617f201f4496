"""Everything that waits for a person, across the kernel and the doors."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from semel.core.parking import LACKS_RESULT
from semel.core.record import DIVERGED, Record
from semel.core.rule import State
from semel.core.undoing import is_failed_undo as is_failed_undo
from semel.inbox.tables import letters
from semel.inbox.tables.letters import is_dead_letter as is_dead_letter
from semel.operations import actions, schedules
from semel.operations.counters import Counters
from semel.operations.runs import Json, run_in
from semel.plans.tables import runs
from semel.resources import tables as resources
from semel.resources.views import resource_list
from semel.runtime.engine import Engine
from semel.statements import tables as statements
from semel.statements.findings import Finding
from semel.statements.findings import views as finding_views
from semel.store import attention, rows, usage, workers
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
_OF_COMMANDS = (*attention.COMMAND_KINDS, "letters")
FEW = 1_000  # fewer than this of one kind are simply counted for each page
_ROWS_IN_A_BLOCKER = 10  # reading one costs as much as counting so many


class Summary(NamedTuple):
    now: float  # by the ledger's clock
    counts: dict[str, int]  # by kind, but for "lanes", which cost more to count
    counted_at: dict[str, float]  # of the kinds that were counted in the background


@dataclass
class Needs:
    counts: dict[str, int]  # of every kind
    counted_at: dict[str, float]
    has_worker: bool
    commands: dict[str, list[Record]] = field(default_factory=dict)  # by kind, with histories
    runs: list[Json] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    lanes: list[tuple[BlockedLane, Record]] = field(default_factory=list)  # each with its blocker
    reverts: list[Json] = field(default_factory=list)  # the resources
    findings: list[Finding] = field(default_factory=list)
    # These are not counted, as they pass by themselves.
    full_budgets: list[str] = field(default_factory=list)
    quiet_schedules: list[str] = field(default_factory=list)


async def summary(engine: Engine, counters: Counters) -> Summary:
    app, sources = engine.registry.name, attention.sources()
    many = [kind for kind in _OF_COMMANDS if counters.last_total(sources[kind]) >= FEW]

    async def read(tx: Tx) -> Summary:
        return Summary(await tx.now(), await attention.counts(tx, app, FEW, many), {})

    async def count(source: str, tx: Tx) -> tuple[int, int]:
        return (rows := await attention.count(tx, source, app)), rows

    found = await engine.ledger.read(read)
    for kind in [kind for kind, so_far in found.counts.items() if so_far == FEW]:
        source = sources[kind]
        if kind in _OF_COMMANDS:
            found.counts[kind] = (await counters.by(engine, source)).total()
        else:
            found.counts[kind], at = await counters.latest(engine, kind, partial(count, source))
            found.counted_at.update({kind: at} if at else {})
    found.counts["actions"] = len(await actions.pauses(engine))
    return found


async def needs(
    engine: Engine, counters: Counters, known: Summary, only: str | None, most: int, after: int
) -> Needs:
    """The oldest of each kind, or `only` of one. Commands are those whose `seq` is past `after`.

    A kind of which the summary shows none is not read.
    """
    app = engine.registry.name
    blocked, lanes, at = await _blocked_lanes(engine, counters, known, most)
    counted = {**known.counts, "lanes": blocked}
    counted_at = known.counted_at | ({"lanes": at} if at else {})

    async def read(tx: Tx) -> Needs:
        has_worker = any(w.alive and w.state == "active" for w in await workers.read_all(tx, app))
        found = Needs({kind: counted[kind] for kind in KINDS}, counted_at, has_worker)
        found.full_budgets = await usage.budgets_waited_for(tx, app)
        found.quiet_schedules = await schedules.quiet(tx, app)
        for kind in (kind for kind in KINDS if counted[kind] and only in (None, kind)):
            if kind == "lanes":
                found.lanes = lanes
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


async def _blocked_lanes(
    engine: Engine, counters: Counters, known: Summary, most: int
) -> tuple[int, list[tuple[BlockedLane, Record]], float | None]:
    """How many there are, the oldest with their blockers, and when they were counted."""
    if not (blockers := sum(known.counts[kind] for kind in attention.BLOCKING_KINDS)):
        return 0, [], None

    async def count(tx: Tx) -> tuple[list[BlockedLane], int]:
        found = await attention.blocked_lanes(tx, engine.registry.name)
        return found, blockers * _ROWS_IN_A_BLOCKER + sum(lane.behind for lane in found)

    for take in (counters.latest, counters.afresh):
        lanes, at = await take(engine, "lanes", count)
        shown = await engine.ledger.read(partial(_still_blocked, lanes[:most])) if lanes else []
        if at is None or len(shown) == len(lanes[:most]):  # or somebody has freed one since
            break
    return len(lanes), shown, at


async def _still_blocked(lanes: list[BlockedLane], tx: Tx) -> list[tuple[BlockedLane, Record]]:
    records = await rows.with_stories(tx, await rows.by_ids(tx, [lane.blocker for lane in lanes]))
    waiting = {record.id: record for record in records if _blocks(record)}
    return [(lane, waiting[lane.blocker]) for lane in lanes if lane.blocker in waiting]


def _blocks(record: Record) -> bool:
    is_stuck = record.state == State.PENDING and record.code in (DIVERGED, LACKS_RESULT)
    return is_stuck or record.state in (State.IN_DOUBT, State.HELD)
