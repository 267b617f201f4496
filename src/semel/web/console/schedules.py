"""Schedules, with their next ticks and those that started nothing."""

from __future__ import annotations

from urllib.parse import quote

from semel.core.decisions import why_not_retryable
from semel.core.record import Record
from semel.core.rule import State
from semel.operations import previews, schedules
from semel.operations.schedules import Json
from semel.web.console.buttons import Button
from semel.web.console.rendering import Page, Visit


async def page(visit: Visit) -> Page:
    if (name := visit.asked("name")) is None:
        found = [_shown(schedule) for schedule in await schedules.listed(visit.engine)]
        return Page("schedules.html", "Schedules", {"schedules": found})
    schedule = _shown(await schedules.in_full(visit.engine, name))
    ids = [schedule["lastCommand"], *(tick["command"] for tick in schedule["missedTicks"])]
    records = await previews.subjects(visit.engine, [id for id in ids if id])
    late = {id: _to_run_late(record) for id, record in records.items()}
    facts = {"schedule": schedule, "last": records.get(schedule["lastCommand"]), "late": late}
    return Page("schedule.html", schedule["name"], facts)


def _to_run_late(tick: Record) -> list[Button]:
    if tick.state != State.CANCELLED or tick.args is None or why_not_retryable(tick):
        return []
    body = {"action": "retry", "command": tick.id, "stateVersion": tick.version}
    return [Button("run-late", "Run it now", tick.key, "runner", body)]


def _shown(schedule: Json) -> Json:
    lost = schedules.unmended(schedule["missedTicks"])
    plan = schedule["args"]["plan"] if _starts_a_plan(schedule) else None
    return {**schedule, "lost": lost, "plan": plan, "buttons": _buttons(schedule)}


def _starts_a_plan(schedule: Json) -> bool:
    return schedule["action"] == "semel.plan" and isinstance(schedule["args"], dict)


def _buttons(schedule: Json) -> list[Button]:
    if schedule["state"] == "removed":
        return []
    name, is_held = schedule["name"], schedule["state"] == "held"
    ask, route = "release" if is_held else "hold", f"schedules/{quote(name, safe='')}"
    found = [Button(f"{ask}-schedule", ask.capitalize(), name, route, {"held": not is_held})]
    if not (schedule["workerAvailable"] or _starts_a_plan(schedule)):
        found.append(Button("remove", "Remove", name, route, {}, "danger"))
    return found
