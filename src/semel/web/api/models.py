"""The JSON that the API takes and gives. Answers are built as plain dicts; these describe them."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from semel.core.limits import NAME_CHARS, REASON_CHARS
from semel.core.rule import State

Outcome = Literal["happened", "did-not-happen"]
ControlName = Literal["cancel-attempt", "cancel-task", "retry", "resolve", "approve", "dismiss"]
_ONLY_FOR = {"force": "retry", "args": "retry", "outcome": "resolve", "result": "resolve"}


class _Answer(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True)

    def _refuse_misplaced(self, action: str, only_for: dict[str, str]) -> None:
        for name, owner in only_for.items():
            if getattr(self, name) not in (None, False) and action != owner:
                raise PydanticCustomError("misplaced", f"{name} is for the action {owner}")


class _AboutACommand(Body):
    note: str | None = Field(None, max_length=REASON_CHARS, description="Kept in the history.")
    result: Any = Field(None, description="With the outcome `happened`: the action's result.")

    def _refuse_stray_result(self, outcome: Outcome | None) -> None:
        if self.result is not None and outcome != "happened":
            raise PydanticCustomError("misplaced", "result is for the outcome happened")


class Control(_AboutACommand):
    action: ControlName
    command: str = Field(min_length=1, max_length=NAME_CHARS, description="The command's id.")
    action_id: str = Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$",
        description="Names this decision. Send the same one with every repeat.",
    )
    state_version: int | None = Field(
        description="The version that the decision is about, or null for whichever is current."
    )
    force: bool = Field(False, description="For `retry`: allow an attempt despite a doubt.")
    args: dict[str, Any] | None = Field(None, description="For `retry`: corrected arguments.")
    outcome: Outcome | None = Field(None, description="For `resolve`, which needs it.")

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        self._refuse_misplaced(self.action, _ONLY_FOR)
        if self.action == "resolve" and self.outcome is None:
            raise PydanticCustomError(
                "missing", "resolve needs outcome: happened or did-not-happen"
            )
        self._refuse_stray_result(self.outcome)
        return self


class OutcomeReport(_AboutACommand):
    outcome: Outcome

    @model_validator(mode="after")
    def _fits_its_outcome(self) -> Self:
        self._refuse_stray_result(self.outcome)
        return self


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str


class Attempt(_Answer):
    number: int
    outcome: Literal["happened", "nothing", "unknown"]
    worker: str | None
    began_at: datetime
    ended_at: datetime | None
    reason: str | None


class HistoryLine(_Answer):
    at: datetime
    event: str
    attempt: int | None
    actor: str | None
    text: str | None


class Command(_Answer):
    id: str
    app: str
    action: str
    key: str
    state: State
    args: Any
    result: Any
    result_available: bool
    result_masked: bool = Field(description="Whether secrets in the result were replaced.")
    result_details: dict[str, Any] | None = Field(
        None, description="For the Python client: what JSON cannot say, such as time zones."
    )
    reason: str | None
    code: str | None
    actor: str | None
    token: str
    version: int
    replayed: bool
    lane: str | None
    parent: str | None
    workflow: bool = Field(description="If so, what its children did stands however it ends.")
    notes: dict[str, Any]
    conflict: bool
    attempts: list[Attempt]
    history: list[HistoryLine]
    created_at: datetime
    finished_at: datetime | None


class CommandPage(_Answer):
    commands: list[Command]
    next_cursor: str | None


class RunnerState(_Answer):
    command: str
    state: State
    state_version: int
    attempt: int
    reason: str | None
    retryable: bool = Field(description="Whether `retry` would be accepted without `force`.")
    stop_requested: bool
    unresolved: bool = Field(description="Whether an attempt may have acted, and nobody knows.")
    conflict: bool


class ControlAnswer(RunnerState):
    action: ControlName
    action_id: str
    worker_available: bool = Field(description="Whether a live worker served the command's action.")
    warning: str | None


class Action(_Answer):
    name: str
    description: str | None
    workflow: bool
    idempotent: bool
    approval: bool
    has_check: bool
    timeout: float | None
    max_attempts: int
    paused: bool
    state_version: int
    worker_available: bool
    arguments: dict[str, Any]
    result: dict[str, Any]


class ActionList(_Answer):
    actions: list[Action]


class Worker(_Answer):
    id: str
    state: Literal["active", "leaving", "left"]
    state_version: int
    alive: bool
    version: str
    actions: list[str]
    running: int
    capacity: int
    started_at: datetime
    seen_at: datetime


class WorkerList(_Answer):
    workers: list[Worker]
