"""The ledger's clock on SQLite: the wall clock, with timers that outlast a step of it.

The ledger keeps how far the wall clock was ahead of the machine's uptime, which nobody can set.
When that distance has changed, the wall clock was stepped. The next write then moves every running
timer by the step, so that durations keep their length while dates keep their place. Until that
write, all processes go on counting from the old distance.
"""

from __future__ import annotations

import json
import logging
from typing import Any, NamedTuple

from semel.core.terms import parse_terms
from semel.host import Host
from semel.store.conditions import BY_STATE
from semel.store.database import POLICY_VERSION, Batch, Tx

log = logging.getLogger("semel")

_STAMP = f"SELECT {POLICY_VERSION}, clock_boot, clock_lead FROM semel_meta"
_SMALLEST_STEP_SECONDS = 0.1  # smaller ones add up until they count
_READING_SECONDS = 0.01
_PAGE_ROWS = 1_000


class Reading(NamedTuple):
    wall: float
    step: float = 0.0  # by how much the wall clock has been set since the timers were
    anchor: tuple[str, float] | None = None  # what the ledger should keep, if that has changed


async def stamp(tx: Tx, host: Host, *, moves_timers: bool = False) -> tuple[float, int]:
    """As `Tx.stamp`. The time is the one that fits the timers as they then stand."""
    version, boot, lead = (await tx.rows(_STAMP))[0]
    reading = _read(host, boot, lead)
    if moves_timers and reading.anchor is not None and version >= 0:
        await _follow(tx, reading)
        return reading.wall, version
    return reading.wall - reading.step, version


def _read(host: Host, kept_boot: str | None, kept_lead: float | None) -> Reading:
    while True:
        before, wall, after = host.uptime(), host.time(), host.uptime()
        if before is None or after is None:
            return Reading(wall)
        if after - before < _READING_SECONDS:  # or a pause between them would pass for a step
            break
    boot, lead = host.boot_id(), wall - before
    if boot != kept_boot or kept_lead is None:
        return Reading(wall, 0.0, (boot, lead))
    if abs(lead - kept_lead) < _SMALLEST_STEP_SECONDS:
        return Reading(wall)
    return Reading(wall, lead - kept_lead, (boot, lead))


async def _follow(tx: Tx, reading: Reading) -> None:
    assert reading.anchor is not None
    step = reading.step
    if not step:  # after a reboot, all that can be seen is a clock behind the last heartbeat
        latest = await tx.value("SELECT max(seen_at) FROM semel_workers")
        step = min(0.0, reading.wall - (latest or 0.0))
    await tx.run("UPDATE semel_meta SET clock_boot = ?, clock_lead = ?", *reading.anchor)
    if abs(step) >= _SMALLEST_STEP_SECONDS:
        log.warning("the clock was stepped by %+.1f s; running timers keep their length", step)
        await _move_commands(tx, step)
        await _move_waits(tx, step)
        await _move_workers_and_rates(tx, step)


async def _move_waits(tx: Tx, step: float) -> None:
    await tx.run("UPDATE semel_timers SET ends_at = ends_at + ? WHERE relative = 1", step)
    if step < 0:  # so that a signal that came before its timeout still counts as in time
        await tx.run("UPDATE semel_signals SET sent_at = sent_at + ? WHERE value IS NOT NULL", step)


async def _move_workers_and_rates(tx: Tx, step: float) -> None:
    await tx.run(
        "UPDATE semel_workers SET seen_at = seen_at + ?, lease_until = lease_until + ?,"
        " dead_at = dead_at + ?",
        *(step, step, step),
    )
    await tx.run("UPDATE semel_meta SET marks_void_until = marks_void_until + ?", min(step, 0.0))
    await tx.run("UPDATE semel_starts SET counted_at = counted_at + ?", step)
    await tx.run(
        "UPDATE semel_queues SET opens_at = opens_at + ?, served_at = served_at + ?", step, step
    )


async def _move_commands(tx: Tx, step: float) -> None:
    # `began_at` later becomes the start of the idempotent window, so it only ever moves back, for
    # the reason given in `_move_facts`.
    back = min(step, 0.0)
    await tx.run(
        "UPDATE semel_commands /*by semel_live*/ SET deadline = deadline + ?,"
        " began_at = began_at + ? WHERE live = 1",
        *(step, back),
    )
    await tx.run(
        "UPDATE semel_commands /*by semel_to_check*/ SET check_at = check_at + ?"
        " WHERE check_at IS NOT NULL",
        step,
    )
    await tx.run(
        "UPDATE semel_commands /*by semel_being_checked*/ SET check_deadline = check_deadline + ?"
        " WHERE check_deadline IS NOT NULL",
        step,
    )
    # Reviews are never put off: one that comes too early does no harm, and schedules the next.
    await tx.run(
        "UPDATE semel_commands /*by semel_to_review*/ SET review_at = review_at + ?"
        " WHERE review_at IS NOT NULL",
        back,
    )
    await tx.run(
        "UPDATE semel_commands /*by semel_due*/ SET due_at = due_at + ?"
        " WHERE due_at IS NOT NULL AND facts_text IS NULL",
        step,
    )
    for which in (
        "/*by semel_live*/ WHERE live = 1 AND state = 'running'",
        f"/*by semel_by_state*/ WHERE {BY_STATE}",
    ):
        found = await tx.rows(
            f"SELECT seq FROM semel_commands {which} AND facts_text IS NOT NULL",
        )
        for start in range(0, len(found), _PAGE_ROWS):
            await _move_page(tx, [row[0] for row in found[start : start + _PAGE_ROWS]], step)


async def _move_page(tx: Tx, page: list[int], step: float) -> None:
    moved = []
    for seq, due_at, begun, terms, text in await tx.rows(
        "SELECT seq, due_at, attempt_id IS NOT NULL, terms_text, facts_text FROM semel_commands"
        " WHERE seq IN (?*)",
        page,
    ):
        try:
            facts = json.loads(text)
            _move_facts(facts, step, begun=begun, workflow=parse_terms(terms)[0].workflow)
            due_at = due_at and (facts.get("not_before") or due_at + step)
        except (ValueError, TypeError, AttributeError):
            continue  # it is set aside when a worker comes to it
        moved.append((seq, due_at, json.dumps(facts, separators=(",", ":"))))
    await tx.run(
        "UPDATE semel_commands SET due_at = batch.due_at, facts_text = batch.facts FROM batch"
        " WHERE semel_commands.seq = batch.seq",
        batch=Batch("seq int8, due_at float8, facts text", moved),
    )


def _move_facts(facts: dict[str, Any], step: float, *, begun: bool, workflow: bool) -> None:
    back = min(step, 0.0)
    relative = facts.get("timed_from_acceptance", False)
    if facts.get("over_budget"):  # it waits for the date on which a cap renews
        wait = 0.0
    elif relative and not begun:
        wait = step
    elif begun:  # a backoff, or a workflow's sleep, which looks at its timer on waking
        wait = back if workflow else step
    else:
        wait = 0.0
    steps = {
        "absent_from": step,
        # A step forward may be the truth, as on a virtual machine that was paused. The target has
        # then aged by as much, so a window ends by whichever clock ends it sooner.
        "token_since": back,
        "not_before": wait,
        "start_by": step if relative else 0.0,
    }
    for name in facts.get("wait_ends", ()):
        facts["wait_ends"][name] += step
    for name, seconds in steps.items():
        if facts.get(name):
            facts[name] += seconds
