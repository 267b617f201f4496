"""An operator's controls on what is not a command or a run: actions, workers, resources, plans."""

from typing import Annotated, Any, Self

from fastapi import APIRouter, Request, Response
from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from semel.core.limits import NAME_CHARS, REASON_CHARS
from semel.operations import controls
from semel.operations.controls import Name
from semel.runtime import deciding
from semel.web.api import models, wire
from semel.web.api.access import Operator
from semel.web.api.keyed import keyed_control, response_of
from semel.web.api.openapi import takes

router = APIRouter(tags=["controls"])

_ONLY_FOR = {"source": "publish", "destructive": "publish", "event": "start"}


class TargetControl(models.Body):
    action: Name
    target: str = Field(
        min_length=1,
        max_length=NAME_CHARS,
        description="The name of the action or plan, or the id of the worker or resource.",
    )
    action_id: Annotated[str, models.Control.model_fields["action_id"]]
    state_version: Annotated[int | None, models.Control.model_fields["state_version"]]
    note: str | None = Field(None, max_length=REASON_CHARS)
    source: str | None = Field(None, description="For `publish`, which needs it: YAML or JSON.")
    destructive: bool = Field(False, description="For `publish`: confirms destructive steps.")
    event: dict[str, Any] | None = Field(None, description="For `start`: stands in for a trigger.")

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        self._refuse_misplaced(self.action, _ONLY_FOR)
        if self.action == "publish" and self.source is None:
            raise PydanticCustomError("missing", "publish needs source")
        return self


class TargetAnswer(models.ResponseBody):
    action: Name
    target: str
    action_id: str
    state_version: int
    run: str | None = Field(default=None, description="For `start`: the run's id.")
    command: str | None = Field(default=None, description="For `revert`: the id of its command.")


@router.post("/api/controls", response_model=TargetAnswer, openapi_extra=takes(TargetControl))
async def control_target(access: Operator, request: Request) -> Response:
    """Decide once. The answer is replayed exactly by `actionId`, even if it is a refusal."""
    body = await wire.read_model(request, TargetControl)
    control = controls.Control(body.action, body.target, body.source, body.destructive, body.event)
    by = deciding.signature(access.actor, body.note, body.state_version)

    def render(done: controls.Controlled) -> TargetAnswer:
        answer = TargetAnswer(
            action=body.action,
            target=body.target,
            action_id=body.action_id,
            state_version=done.version,
        )
        if done.run:
            answer.run = done.run
        if done.command:
            answer.command = done.command
        return answer

    asked = body.model_dump(by_alias=True, exclude_defaults=True)
    keyed = keyed_control(access.actor, body.action_id, asked, render, secret=("source", "event"))
    return response_of(await controls.control_target(access.engine, keyed, control, by))
