"""Reading and holding schedules, whoever declared them. None of it needs the app's code."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from semel.core.command import moment
from semel.core.decisions import Signature
from semel.core.encrypted import PLACEHOLDER, is_encrypted
from semel.core.errors import InvalidInput, NotAllowed, NotFound
from semel.core.limits import checked_name
from semel.core.rule import State
from semel.core.spelling import no_such
from semel.operations.findings import Finding, Status, some_of
from semel.runtime.engine import Engine
from semel.runtime.schedules import cron, keeper, ticks
from semel.runtime.schedules.declared import TICK_PREFIX
from semel.store import policy, rows, schedules, workers
from semel.store.database import Tx
from semel.store.schedules import HELD, REMOVED, Schedule
from semel.store.session import Session

Json = dict[str, Any]

MISSED_SHOWN = 10
_MISSED_IS_NEWS_SECONDS = 7 * 86_400.0
_AHEAD_SECONDS = 60.0
_LOST_READ = 1_000


async def listed(engine: Engine) -> list[Json]:
    """Each schedule, with its next fire time and its latest ticks that started nothing."""

    async def read(tx: Tx) -> list[Json]:
        return await _views(tx, await _present(tx, engine.scope))

    return await engine.ledger.read(read)


async def in_full(engine: Engine, name: str) -> Json:
    """One schedule with its log. It may have been removed."""

    async def read(tx: Tx) -> Json:
        schedule = await _named(tx, engine.scope, name)
        lines = await schedules.read_log(tx, schedule.app, schedule.name)
        log = [{"at": moment(line.at).isoformat(), "text": line.words} for line in lines]
        return {**(await _views(tx, [schedule]))[0], "log": log}

    return await engine.ledger.read(read)


async def hold(engine: Engine, name: str, held: bool, by: Signature) -> Json:
    if not isinstance(held, bool):
        raise InvalidInput(f"held must be True or False, not {held!r:.80}")

    async def job(session: Session) -> None:
        schedule = await _named(session.tx, engine.scope, name, lock=True)
        if schedule.state == REMOVED:
            raise NotAllowed(f"the schedule {name!r} was removed")
        await ticks.hold(session, schedule, held, by)

    await engine.ledger.transact(job, repeatable=True)
    return await in_full(engine, name)


async def remove(engine: Engine, name: str, by: Signature) -> Json:
    """For a schedule that the code has dropped, where no worker can tell that it has."""

    async def job(session: Session) -> None:
        schedule = await _named(session.tx, engine.scope, name, lock=True)
        fleet = await workers.read_all(session.tx, schedule.app)
        if not schedule.tick_action.startswith(TICK_PREFIX):
            raise NotAllowed(f"{name} is a plan's; retire the plan, or publish it with no schedule")
        if any(worker.serves(schedule.tick_action) for worker in fleet):
            raise NotAllowed(f"a live worker declares {name}; hold it, or take it out of the code")
        await keeper.remove(session, schedule, by.says("Removed"))

    await engine.ledger.transact(job, repeatable=True)
    return await in_full(engine, name)


async def _present(tx: Tx, app: str | None) -> list[Schedule]:
    return [schedule for schedule in await schedules.find(tx, app) if schedule.state != REMOVED]


async def _named(tx: Tx, app: str | None, name: str, *, lock: bool = False) -> Schedule:
    found = await schedules.find(tx, app, checked_name(name, "the schedule's name"), lock=lock)
    if not found:
        raise NotFound(no_such("schedule", name, [s.name for s in await _present(tx, app)]))
    if len(found) > 1:
        apps = ", ".join(schedule.app for schedule in found)
        raise InvalidInput(f"several apps have a schedule {name!r} ({apps}); name one with --app")
    return found[0]


async def _views(tx: Tx, found: Sequence[Schedule]) -> list[Json]:
    fleet, names = await workers.read_all(tx), await policy.current(tx)
    return [
        {
            "name": s.name,
            "app": s.app,
            "action": names.shown_name(s.app, s.action),
            "args": PLACEHOLDER if is_encrypted(s.args) else s.args and json.loads(s.args),
            "cron": s.cron,
            "timezone": s.timezone,
            "grace": s.grace,
            "missed": s.missed,
            "overlap": s.overlap,
            "state": s.state,
            "workerAvailable": any(w.app == s.app and w.serves(s.tick_action) for w in fleet),
            "nextFireTime": (coming := ticks.next_fire_time(s)) and cron.spelled(coming),
            "lastCommand": s.command,
            "missedTicks": await _missed(tx, s),
        }
        for s in found
    ]


async def _missed(tx: Tx, schedule: Schedule) -> list[Json]:
    """Newest first, each with the present state of its command, which may have been retried."""
    lines = await schedules.read_log(tx, schedule.app, schedule.name, MISSED_SHOWN, missed=True)
    ids = [line.command for line in lines if line.command]
    states = {record.id: record.state for record in await rows.by_ids(tx, ids)} if ids else {}
    return [
        {
            "fireTime": cron.spelled(line.fire_time or line.at),
            "ticks": line.ticks,
            "cause": line.cause,
            "reason": line.words,
            "command": line.command,
            "state": states.get(line.command or ""),
        }
        for line in reversed(lines)
    ]


async def quiet(tx: Tx, app: str) -> list[str]:
    """Those that are held, or have a tick in the last week that started nothing and was not run."""
    since = await tx.now() - _MISSED_IS_NEWS_SECONDS
    lately = {name for name, _, _ in await schedules.lost_ticks(tx, app, since, _LOST_READ)}
    found = []
    for schedule in await _present(tx, app):
        missed = await _missed(tx, schedule) if schedule.name in lately else []
        if schedule.state == HELD or any(
            t["fireTime"] >= cron.spelled(since) for t in unmended(missed)
        ):
            found.append(schedule.name)
    return found


def unmended(missed: Sequence[Json]) -> list[Json]:
    """The ticks whose commands nobody has retried."""
    return [tick for tick in missed if tick["state"] in (State.CANCELLED, None)]


async def findings(tx: Tx, app: str | None) -> list[Finding]:
    """For the doctor. A ledger without schedules has none."""
    found, now = await _present(tx, app), await tx.now()
    named: dict[tuple[Status, str, str], list[str]] = {}
    for schedule, view in zip(found, await _views(tx, found), strict=True):
        for trouble in _troubles(schedule, view, now):
            named.setdefault(trouble, []).append(f"{schedule.app}/{schedule.name}")
    if found and not named:
        return [Finding("schedules", "ok", "Every schedule has a worker, and has kept its times.")]
    return [
        Finding("schedules", status, f"{heading}: {some_of(names)}.", remedy)
        for (status, heading, remedy), names in named.items()
    ]


def _troubles(schedule: Schedule, view: Json, now: float) -> list[tuple[Status, str, str]]:
    found: list[tuple[Status, str, str]] = []
    if schedule.state == HELD:
        found.append(("warning", "Held schedules", "`semel schedule release NAME` lets one fire."))
    elif not view["workerAvailable"] and schedule.tick_action.startswith(TICK_PREFIX):
        remedy = "Start a worker that declares it, or `semel schedule remove NAME` if none will."
        if (ticks.next_fire_time(schedule) or now) < now:
            found.append(("failed", "Schedules with a tick due, and no live worker", remedy))
        else:
            found.append(("warning", "Schedules that no live worker declares", remedy))
    if schedule.ticked_at > now + _AHEAD_SECONDS:
        heading = "Schedules that last fired in the future, by a clock that was ahead"
        found.append(("warning", heading, "Hold and release each, and it counts from now."))
    since = cron.spelled(min(now - _MISSED_IS_NEWS_SECONDS, schedule.ticked_at))
    if any(tick["fireTime"] >= since for tick in unmended(view["missedTicks"])):
        heading = "Schedules that missed or skipped their last tick, or one in the last week"
        remedy = "`semel schedule show NAME` says why, and `semel retry ID` runs one after all."
        found.append(("warning", heading, remedy))
    return found
