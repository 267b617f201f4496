"""Submitting commands, and reading them."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from pydantic import AwareDatetime

from semel.core.command import Command, as_json, record_of
from semel.core.encrypted import is_encrypted
from semel.core.errors import InvalidInput, NotFound
from semel.core.payload import for_client, plain
from semel.core.record import Record
from semel.core.rule import SETTLED, State
from semel.operations.commands import Search
from semel.runtime import calls, reading, waiting
from semel.runtime.registry import is_built_in
from semel.runtime.request import Request as CommandRequest
from semel.web.api import models, wire
from semel.web.api.access import Access, Caller, Viewer
from semel.web.api.catalogue import callable_actions
from semel.web.api.keys import key_of

router = APIRouter(tags=["commands"])

PAGE_COMMANDS = 1_000
# Most commands finish within this. Only the others pay for a wait that shutdown can interrupt.
_FIRST_WAIT_SECONDS = 0.25
_OPTIONS = ("lane", "delay", "notBefore", "startWithin", "priority", "subject")


# The OpenAPI document has one path for each action instead, with its real arguments.
@router.post("/api/commands/{action:path}", include_in_schema=False)
async def submit_command(
    access: Caller,
    request: Request,
    action: str,
    lane: str | None = None,
    delay: str | None = None,
    not_before: Annotated[AwareDatetime | None, Query(alias="notBefore")] = None,
    start_within: Annotated[str | None, Query(alias="startWithin")] = None,
    priority: int | None = None,
    subject: str | None = None,
) -> Response:
    engine = access.engine
    if is_built_in(action) and action not in callable_actions(engine.registry):
        raise NotFound(f"{action!r:.80} is not an action that can be submitted")
    # A misspelt `startWithin` must not let a command run late.
    if unknown := request.query_params.keys() - set(_OPTIONS):
        raise InvalidInput(
            f"there is no option {min(unknown)!r:.80}: the arguments go in the body, "
            f"and the options are {', '.join(_OPTIONS)}"
        )
    if delay is not None and not_before is not None:
        raise InvalidInput("give delay or notBefore, not both")
    declared, wait = engine.registry.require(action), wire.preferred_wait(request)
    call = CommandRequest(
        declared,
        key_of(request),
        lane=lane,
        delay=not_before or delay,
        start_within=start_within,
        wait=wait and min(wait, _FIRST_WAIT_SECONDS),
        actor=access.actor,
        priority=priority,
        subject=subject,
    )
    args, values = declared.codec.encode_json_args(await wire.read_body(request) or b"{}")
    if wait is None:
        command = await calls.submit(engine, call, args)
    else:
        record, replayed = await calls.run_until_answered(engine, call, args, values)
        record = await _wait_for(access, record, wait - _FIRST_WAIT_SECONDS)
        command = await reading.full_view(engine, record, replayed=replayed)
    headers = {"Location": f"{quote(request.scope.get('root_path', ''))}/api/commands/{command.id}"}
    headers |= wire.replay_header(command.replayed)
    settled = wait is not None and command.state in SETTLED
    return wire.json_response(command_body(command), 200 if settled else 202, headers)


@router.get("/api/commands", response_model=models.CommandPage)
async def list_commands(
    access: Viewer,
    request: Request,
    action: str | None = None,
    state: State | None = None,
    key: str | None = None,
    key_prefix: Annotated[str | None, Query(alias="keyPrefix")] = None,
    parent: str | None = None,
    lane: str | None = None,
    actor: str | None = None,
    subject: str | None = None,
    token: str | None = None,
    since: Annotated[AwareDatetime | None, Query(description="Accepted then or later.")] = None,
    until: Annotated[AwareDatetime | None, Query(description="Accepted before then.")] = None,
    conflict: bool = False,
    newest_first: Annotated[bool, Query(alias="newestFirst")] = False,
    cursor: Annotated[str | None, Query(description="The last page's `nextCursor`.")] = None,
    limit: Annotated[int, Query(ge=1, le=PAGE_COMMANDS)] = 100,
) -> Response:
    """In order of acceptance. Every filter that is given must match."""
    wire.refuse_unknown_filters(request)
    search = Search(
        action=action,
        state=state,
        key=key,
        key_prefix=key_prefix,
        parent=parent,
        lane=lane,
        actor=actor,
        subject=subject,
        token=token,
        since=reading.checked_moment(since, "since"),
        until=reading.checked_moment(until, "until"),
        conflict=conflict,
        after=cursor,
        newest_first=newest_first,
        limit=limit + 1,
    )
    found = await reading.find(access.engine, search)
    next_cursor = found[limit - 1].id if len(found) > limit else None
    page = [command_body(command) for command in found[:limit]]
    return wire.json_response(models.CommandPage(commands=page, next_cursor=next_cursor))


@router.get(
    "/api/commands/{id}",
    response_model=models.Command,
    responses={202: {"model": models.Command, "description": "Not settled within the wait."}},
)
async def get_command(access: Viewer, request: Request, id: str) -> Response:
    """With `Prefer: wait=N`, it waits up to N seconds for the command to be settled."""
    record, wait = await reading.require_record(access.engine, id), wire.preferred_wait(request)
    command = await reading.full_view(access.engine, await _wait_for(access, record, wait or 0))
    unsettled = wait is not None and command.state not in SETTLED
    return wire.json_response(command_body(command), 202 if unsettled else 200)


def command_body(command: Command) -> models.Command:
    record, shown = record_of(command), as_json(command)
    if is_encrypted(record.result):
        return models.Command(**shown, result_masked=True, workflow=record.terms.workflow)
    details = for_client(record.result or "") if shown["resultAvailable"] else {}
    masked = details is None or shown["result"] != plain(record.result or "null")
    body = models.Command(**shown, result_masked=masked, workflow=record.terms.workflow)
    if shown["resultAvailable"] and not masked and "\n" in (record.result or ""):
        body.result_details = details
    return body


async def _wait_for(access: Access, record: Record, seconds: float) -> Record:
    """The command once it is answered, the time is over, or shutdown makes waiting pointless."""
    engine = access.engine
    if seconds <= 0 or waiting.is_answered(engine, record):
        return record
    ends_at = engine.host.monotonic() + seconds
    answered = await access.admission.unless_leaving(
        waiting.until_answered(engine, record, seconds)
    )
    if answered is not None:
        return answered
    # Only an effect that is under way here can still be answered before the drain limit.
    record = await reading.require_record(engine, record.id)
    ours = engine.worker is not None and record.worker == engine.worker.lease.id
    if ours and record.state == State.RUNNING and not (record.terms.workflow or _preparing(record)):
        return await waiting.until_answered(
            engine, record, max(0, ends_at - engine.host.monotonic())
        )
    return record


def _preparing(record: Record) -> bool:
    return record.terms.prepares and not record.facts.entered
