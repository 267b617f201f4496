"""What the routes of plans answer. They are filled from what `app.plans` returns."""

from typing import Any, Literal

from pydantic import Field, SkipValidation

from semel.core.rule import State
from semel.plans.model import Schedule
from semel.web.api.models import Command, Number, ResponseBody, Timestamp


class LogLine(ResponseBody):
    at: Timestamp
    text: str


class PublishedPlan(ResponseBody):
    name: str
    app: str
    version: int
    description: str
    schedule: Schedule | None
    held: bool
    retired: bool
    next_fire_time: Timestamp | None
    trigger: str | None = Field(description="The event type that starts it.")


class PlanList(ResponseBody):
    plans: list[PublishedPlan]


class PlanInFull(PublishedPlan):
    definition: dict[str, Any] = Field(description="As `/api/plan-schema` describes it.")
    source: str
    log: list[LogLine]


class PlanProblem(ResponseBody):
    line: int
    text: str


class CheckedStep(ResponseBody):
    line: int
    action: str
    risk: Literal["notify", "change", "destructive"]
    undoable: bool
    cost: dict[str, Number] | None = Field(description="Null if only a run can know it.")


class CheckedBudget(ResponseBody):
    budget: str
    asked: Number
    cap: Number


class DryRun(ResponseBody):
    ok: bool
    problems: list[PlanProblem]
    steps: list[CheckedStep]
    budgets: list[CheckedBudget]
    fire_times: list[Timestamp]
    destructive: list[str]


class Revert(ResponseBody):
    command: str
    state: State
    reason: str | None


class Resource(ResponseBody):
    id: str
    app: str
    action: str
    ref: str
    stamp: str | None
    payload: dict[str, Any]
    state: Literal["in_force", "reverted", "orphaned"]
    state_version: int
    run: str | None
    command: str
    created_at: Timestamp
    revert: Revert | None


class ResourceList(ResponseBody):
    resources: list[Resource]


class Run(ResponseBody):
    id: str
    app: str
    plan: str
    plan_version: int
    state: Literal["running", "paused", "completed", "aborted", "cancelled"]
    state_version: int
    reason: str | None
    skipped_steps: list[str] = Field(description="With any, `completed` is only partly so.")
    teardown: Literal["waiting", "stopping", "reverting", "stuck", "done"]
    started_at: Timestamp
    ended_at: Timestamp | None


class RunList(ResponseBody):
    runs: list[Run]


class ControlledRun(Run):
    action_id: str


class RunStep(ResponseBody):
    name: str
    action: str
    state: State | Literal["not_started", "refused", "skipped"]
    skipped: bool
    reason: str | None
    command: str | None
    cost: dict[str, Number]


class RunPhase(ResponseBody):
    name: str
    current: bool
    steps: list[RunStep]


class RunBudget(ResponseBody):
    used: Number
    cap: Number


class RunInFull(Run):
    actor: str
    phases: list[RunPhase]
    budgets: dict[str, RunBudget]
    resources: list[Resource]
    log: list[LogLine]


class StartedRun(RunInFull):
    replayed: bool


class Reconciling(ResponseBody):
    commands: list[Command]


class Option(ResponseBody):
    value: SkipValidation[str | int]  # validation would turn true into 1
    label: str


class OptionList(ResponseBody):
    options: list[Option]
