"""Sending a signal to a workflow."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field

from semel.core.limits import NAME_CHARS
from semel.core.rule import State
from semel.operations import signalling
from semel.web.api import models, wire
from semel.web.api.access import Caller
from semel.web.api.openapi import takes

router = APIRouter(tags=["commands"])


def _name(description: str) -> Any:
    return Field(min_length=1, max_length=NAME_CHARS, description=description)


class Signal(models.Body):
    workflow: str = _name("The workflow's name.")
    key: str = _name("The workflow's key. It need not have been used yet.")
    name: str = _name("As given to `ctx.receive`.")
    id: str = _name("Send the same one with every repeat, which then counts once.")
    value: Any = Field(None, description="It is validated when the workflow receives it.")
    state_version: int | None = Field(
        None, description="A new signal is refused unless the workflow is at this version."
    )


class SignalAnswer(models.ResponseBody):
    replayed: bool = Field(description="A signal with this name and id had been sent before.")
    command: str | None = Field(description="The workflow's id, or null if there is none yet.")
    state: State | None


@router.post("/api/signals", response_model=SignalAnswer, openapi_extra=takes(Signal))
async def send_signal(access: Caller, request: Request) -> Response:
    """The signal is on disk when this answers. The same id with another value is refused."""
    body = await wire.read_model(request, Signal)
    sending = signalling.Sending(
        body.workflow, body.key, body.name, body.value, body.id, access.actor
    )
    is_new, record = await signalling.send(access.engine, sending, version=body.state_version)
    command, state = (record.id, State(record.state)) if record else (None, None)
    answer = SignalAnswer(replayed=not is_new, command=command, state=state)
    return wire.json_response(answer, 200, wire.replay_header(not is_new))
