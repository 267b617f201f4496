"""Firing a schedule. A tick is a delayed command that deals with every fire time that has passed.

It does so in one transaction, under the schedule's lock: it accepts what the schedule starts,
moves `ticked_at` on and accepts the next tick. So a fleet fires each time once, and a tick that is
repeated, or left over from an earlier version of the schedule, finds nothing to do.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
from typing import Literal, Protocol

from semel.core import decisions
from semel.core.decisions import Signature
from semel.core.durations import spoken
from semel.core.errors import InvalidInput
from semel.core.intake import Draft, silent_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import FINISHED, WAITING
from semel.core.skipping import skipped_record
from semel.core.terms import Terms
from semel.runtime.schedules import cron
from semel.store import schedules
from semel.store.schedules import ACTIVE, HELD, REMOVED, TICK, LogLine, Schedule
from semel.store.session import Session

# A tick is a workflow, since it has no effect outside the ledger and so is never in doubt.
TICK_TERMS = Terms(workflow=True, max_attempts=20)
MOST_COUNTED = 1_000

Starts = Literal["any", "in time", "none"]  # which overdue tick may start its command


class Target(Protocol):
    """What a schedule starts."""

    def draft(self, session: Session, schedule: Schedule, instant: float) -> Draft:
        """The command for a fire time, whose key depends on that time. May raise `InvalidInput`."""

    async def under_way(self, session: Session, schedule: Schedule) -> str | None:
        """Names what a new command would overlap with, if anything."""

    async def start(self, session: Session, draft: Draft, instant: float) -> Record:
        """Accept the draft, and return the command under its key."""


def next_fire_time(schedule: Schedule) -> float | None:
    if schedule.state != ACTIVE:
        return None
    return next(cron.fire_times(schedule, schedule.ticked_at), None)


async def save(session: Session, schedule: Schedule) -> None:
    """Store a locked schedule, and see that its next tick, and no other, is waiting."""
    instant = next_fire_time(schedule)
    args = json.dumps({"of": schedule.name, "at": instant})
    for tick in (await session.load(filter(None, [schedule.tick]))).values():
        is_coming = tick.state not in FINISHED and tick.facts.stop is None
        if is_coming and (tick.action, tick.args) == (schedule.tick_action, args):
            await schedules.save(session.tx, schedule)
            return
        if tick.state in WAITING:
            call_off(tick, session.now)
    schedule.tick = None
    if instant is not None:
        schedule.tick = own_id = session.host.new_id()
        # The id keeps its key apart from a cancelled tick's, and from one that an import brings.
        key = f"{schedule.name}@{cron.spelled(instant)}/{own_id[-8:]}"
        draft = Draft(own_id, schedule.app, schedule.tick_action, key, Payload(args), TICK_TERMS)
        draft.not_before, draft.door = instant, {TICK: True}
        await session.insert([silent_record(draft, session.now)])
    await schedules.save(session.tx, schedule)


def call_off(tick: Record, now: float) -> None:
    why = "its schedule has moved on"
    decisions.make_final(tick, f"{why.capitalize()}.", Signature(note=why), now)


async def arm_all(session: Session, app: str, tick_action: str) -> None:
    """Each tick accepts the next, so one that failed would otherwise end its schedule for good."""
    for schedule in await schedules.find(session.tx, app, lock=True):
        if schedule.tick_action == tick_action:
            await save(session, schedule)


async def fire(session: Session, schedule: Schedule, target: Target, due: float) -> str | None:
    """What a tick does with its locked schedule. Returns why a command could not be made."""
    # The clock may have been set back since the tick began.
    problem = await _catch_up(session, schedule, target, max(session.now, due))
    await save(session, schedule)
    return problem


async def _catch_up(
    session: Session, schedule: Schedule, target: Target, now: float, starts: Starts = "any"
) -> str | None:
    first = next_fire_time(schedule)
    if first is None or first > now:
        return None
    schedule.ticked_at = last = cron.latest(schedule, first, now)
    in_time = now - last <= schedule.grace
    runs = starts != "none" and (in_time or (schedule.missed == "run_once" and starts == "any"))
    try:
        if not runs:
            await _miss(session, schedule, target, first, last, now)
            return None
        if last > first:
            await _miss(
                session, schedule, target, first, cron.latest(schedule, first, last - 1), now
            )
        await _start(session, schedule, target, last, None if in_time else now - last)
    except InvalidInput as error:
        words = f"The tick at {cron.spelled(last)} could not start its command: {error}"
        await schedules.log(session.tx, schedule, LogLine(session.now, words, "error", 1, last))
        return words
    return None


async def _start(
    session: Session, schedule: Schedule, target: Target, instant: float, late: float | None
) -> None:
    draft, tick = target.draft(session, schedule, instant), f"the tick at {cron.spelled(instant)}"
    if schedule.overlap == "skip" and (other := await target.under_way(session, schedule)):
        words = f"Not started for {tick}: {other} is still under way, and overlap is skip."
        line = LogLine(session.now, words, "overlap", 1, instant)
        await _skip(session, schedule, draft, line)
        return
    schedule.command = (await target.start(session, draft, instant)).id
    if late is not None:
        words = (
            f"Missed {tick} by {spoken(round(late))}, and started it now, as missed is run_once."
        )
        await schedules.log(session.tx, schedule, LogLine(session.now, words))


async def _miss(
    session: Session, schedule: Schedule, target: Target, first: float, last: float, now: float
) -> None:
    count = _count(schedule, first, last)
    words = (
        f"Missed {_ticks(count)} from {cron.spelled(first)} on, by up to {spoken(now - first)}. "
        f"The policy for missed ticks is {schedule.missed}."
    )
    line = LogLine(session.now, words, "missed", count, last)
    await _skip(session, schedule, target.draft(session, schedule, last), line)


async def _skip(session: Session, schedule: Schedule, draft: Draft, line: LogLine) -> None:
    """Record the command as cancelled, which hooks hear of and a person can retry."""
    record = skipped_record(draft, line.cause or "", line.words, session.now)
    # Its key is taken if an import has brought the command, or a person has started it by hand.
    if (await session.insert([record]))[0].id == draft.id:
        await schedules.log(session.tx, schedule, line._replace(command=draft.id))


def _count(schedule: Schedule, first: float, last: float) -> int:
    passed = itertools.takewhile(lambda at: at <= last, cron.fire_times(schedule, first - 1))
    return sum(1 for _ in itertools.islice(passed, MOST_COUNTED))


def _ticks(count: int) -> str:
    return f"{'at least ' * (count == MOST_COUNTED)}{count:,} tick{'s' * (count != 1)}"


async def put(session: Session, wanted: Schedule, former: Schedule | None, target: Target) -> None:
    """Store a schedule in place of its locked `former` self. New times count from now."""
    if former is None:
        await save(session, dataclasses.replace(wanted, ticked_at=session.now))
        return
    was_removed = former.state == REMOVED
    if (former.cron, former.timezone) != (wanted.cron, wanted.timezone):
        await _catch_up(session, former, target, session.now, _agreed_on(former, wanted, session))
        former.ticked_at = max(former.ticked_at, session.now)
    schedule = dataclasses.replace(
        wanted,
        ticked_at=former.ticked_at,
        state=ACTIVE if was_removed else former.state,
        tick=former.tick,
        command=former.command,
    )
    if was_removed:  # perhaps on purpose, so what it missed is put on record and not made up for
        await _catch_up(session, schedule, target, session.now, "in time")
    await save(session, schedule)


def _agreed_on(former: Schedule, wanted: Schedule, session: Session) -> Starts:
    """An overdue tick of the former times starts its command only if the new ones have it too."""
    if (first := next_fire_time(former)) is None:
        return "none"
    last = cron.latest(former, first, session.now)
    return "any" if next(cron.fire_times(wanted, last - 1), None) == last else "none"


async def hold(session: Session, schedule: Schedule, held: bool, by: Signature) -> bool:
    """Whether that changed anything."""
    state, words = (HELD, "Held") if held else (ACTIVE, "Released")
    changes = schedule.state != state
    await set_state(session, schedule, state, by.says(words))
    return changes


async def set_state(session: Session, schedule: Schedule, state: str, words: str) -> None:
    """Hold, release or remove a locked schedule. Fire times that pass while it is held are lost."""
    if schedule.state == state:
        return
    if schedule.state == HELD:
        first = next(cron.fire_times(schedule, schedule.ticked_at), None)
        if first is not None and first <= session.now:
            words += f" It was held for {_ticks(_count(schedule, first, session.now))}."
        # This also mends a schedule that fired while the clock was far ahead.
        schedule.ticked_at = session.now
    schedule.state = state
    await schedules.log(session.tx, schedule, LogLine(session.now, words))
    await save(session, schedule)
