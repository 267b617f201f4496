"""The JSON that the API takes and gives. Every answer is an instance of one of these models."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from semel.core.limits import ID_PATTERN, REASON_CHARS
from semel.core.rule import State
from semel.operations.reports import Outcome

ControlName = Literal[
    "cancel-attempt", "cancel-task", "retry", "resolve", "approve", "dismiss", "undo"
]
WorkerState = Literal["active", "leaving", "left"]
_ONLY_FOR = {"force": "retry", "args": "retry"}
_ONLY_FOR |= {"outcome": "resolve", "result": "resolve", "retry": "resolve"}

# With `datetime` and `float`, pydantic would respell a time, and turn 5 into 5.0. These two keep
# values as the command line prints them.
Timestamp = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]
Number = Annotated[int | float, WithJsonSchema({"type": "number"})]


def _allow_later_fields(schema: dict[str, Any]) -> None:
    """A generated client must keep working when a later version adds a field."""
    del schema["additionalProperties"]


class ResponseBody(BaseModel):
    # A field that the model does not describe is our own mistake, and must not vanish in silence.
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        extra="forbid",
        json_schema_extra=_allow_later_fields,
    )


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
    command: str = Field(pattern=ID_PATTERN, description="The command's id.")
    action_id: str = Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$",
        description="Names this decision. Send the same one with every repeat.",
    )
    state_version: int | None = Field(
        description="The version that the decision is about, or null for whichever is current."
    )
    attempt: int | None = Field(
        None, ge=1, le=2**31 - 1, description="It is refused unless this is the latest attempt."
    )
    interrupt: bool = Field(False, description="For either cancel: cut off an async handler.")
    force: bool = Field(False, description="For `retry`: allow an attempt despite a doubt.")
    args: dict[str, Any] | None = Field(None, description="For `retry`: corrected arguments.")
    outcome: Outcome | None = Field(None, description="For `resolve`, which needs it.")
    retry: bool = Field(False, description="For `resolve` as `did-not-happen`: also try it again.")

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        self._refuse_misplaced(self.action, _ONLY_FOR)
        if self.interrupt and not self.action.startswith("cancel-"):
            raise PydanticCustomError("misplaced", "interrupt is for cancel-attempt or cancel-task")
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


class Attempt(ResponseBody):
    number: int
    outcome: Literal["happened", "nothing", "unknown"]
    worker: str | None
    began_at: Timestamp
    ended_at: Timestamp | None
    reason: str | None


class HistoryLine(ResponseBody):
    at: Timestamp
    event: str
    attempt: int | None
    actor: str | None
    text: str | None


class Approvals(ResponseBody):
    by: list[str] = Field(description="Who has approved its present arguments.")
    missing: int = Field(description="How many more people must.")


class Command(ResponseBody):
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
        default=None, description="For the Python client: what JSON cannot say, such as time zones."
    )
    reason: str | None
    code: str | None
    actor: str | None
    token: str
    version: int
    replayed: bool
    lane: str | None
    priority: int
    subject: str | None
    parent: str | None
    workflow: bool = Field(description="If so, its state says nothing of its children's effects.")
    undo: str | None = Field(description="The id of the command that undoes it, if there is one.")
    approvals: Approvals | None = Field(description="Null if it needs no approval.")
    notes: dict[str, Any]
    conflict: bool
    resent: bool = Field(description="It was sent again past a doubt, and may have acted twice.")
    attempts: list[Attempt]
    history: list[HistoryLine]
    created_at: Timestamp
    finished_at: Timestamp | None


class CommandPage(ResponseBody):
    commands: list[Command]
    next_cursor: str | None


class CommandEvent(ResponseBody):
    id: str
    action: str
    key: str
    state: State
    version: int
    changed_at: Timestamp
    backfill: bool


class RunnerState(ResponseBody):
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
    stopped: bool | None = Field(
        default=None, description="For a cancel: whether anything waiting or under way was stopped."
    )
    still_running: list[str] | None = Field(
        default=None, description="For a cancel: the commands whose effects may be going on."
    )


class Action(ResponseBody):
    name: str
    description: str | None
    workflow: bool
    idempotent: bool
    approval: bool
    people: int = Field(description="How many named people must approve; 0 if anyone may.")
    approval_when: bool = Field(description="Whether a function says which are held.")
    undo: bool = Field(description="It has an undo or, as a workflow, undoes its steps.")
    has_check: bool
    timeout: Number | None
    max_attempts: int
    paused: bool
    state_version: int
    worker_available: bool
    arguments: dict[str, Any]
    result: dict[str, Any]


class ActionList(ResponseBody):
    actions: list[Action]


class Worker(ResponseBody):
    id: str
    state: WorkerState
    state_version: int
    alive: bool
    version: str
    actions: list[str]
    running: int
    capacity: int
    started_at: Timestamp
    seen_at: Timestamp


class WorkerList(ResponseBody):
    workers: list[Worker]
