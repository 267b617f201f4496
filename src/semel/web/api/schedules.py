"""Schedules, with their next ticks and those that started nothing."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from semel.core.limits import REASON_CHARS
from semel.core.rule import State
from semel.operations import schedules
from semel.runtime.deciding import signature
from semel.web.api import wire
from semel.web.api.access import Operator, Viewer
from semel.web.api.models import Body, Number, ResponseBody, Timestamp
from semel.web.api.openapi import takes
from semel.web.api.plan_models import LogLine

router = APIRouter(tags=["schedules"])


class MissedTick(ResponseBody):
    fire_time: Timestamp
    ticks: int = Field(description="How many in a row, ending with this one.")
    cause: Literal["missed", "overlap", "error"]
    reason: str
    command: str | None = Field(description="What it would have started. It can be retried.")
    state: State | None = Field(description="Of that command.")


class StoredSchedule(ResponseBody):
    name: str
    app: str
    action: str
    args: dict[str, Any] | None = Field(description="Null if a function gives them.")
    cron: str
    timezone: str
    grace: Number
    missed: Literal["skip", "run_once"]
    overlap: Literal["allow", "skip"]
    state: Literal["active", "held", "removed"]
    worker_available: bool
    next_fire_time: Timestamp | None
    last_command: str | None
    missed_ticks: list[MissedTick] = Field(description="The latest, newest first.")


class ScheduleList(ResponseBody):
    schedules: list[StoredSchedule]


class ScheduleInFull(StoredSchedule):
    log: list[LogLine]


class ScheduleChange(Body):
    held: bool
    note: str | None = Field(None, max_length=REASON_CHARS)


@router.get("/api/schedules", response_model=ScheduleList)
async def list_schedules(access: Viewer) -> Response:
    found = [StoredSchedule(**schedule) for schedule in await schedules.listed(access.engine)]
    return wire.json_response(ScheduleList(schedules=found))


@router.get("/api/schedules/{name:path}", response_model=ScheduleInFull)
async def get_schedule(access: Viewer, name: str) -> Response:
    return wire.json_response(ScheduleInFull(**await schedules.in_full(access.engine, name)))


@router.post(
    "/api/schedules/{name:path}", response_model=ScheduleInFull, openapi_extra=takes(ScheduleChange)
)
async def change_schedule(access: Operator, request: Request, name: str) -> Response:
    """Hold or release it. Asking again changes nothing."""
    body = await wire.read_model(request, ScheduleChange)
    by = signature(access.actor, body.note, None)
    found = await schedules.hold(access.engine, name, body.held, by)
    return wire.json_response(ScheduleInFull(**found))


@router.delete("/api/schedules/{name:path}", response_model=ScheduleInFull)
async def remove_schedule(access: Operator, name: str) -> Response:
    """Remove a schedule that no live worker declares."""
    found = await schedules.remove(access.engine, name, signature(access.actor, None, None))
    return wire.json_response(ScheduleInFull(**found))
