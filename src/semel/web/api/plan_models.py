"""What the routes of plans answer. The answers are built in plans/views.py; these describe them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from semel.core.rule import State
from semel.plans.model import Schedule
from semel.web.api.models import Command, _Answer


class LogLine(_Answer):
    at: datetime
    text: str


class PublishedPlan(_Answer):
    name: str
    app: str
    version: int
    description: str
    schedule: Schedule | None
    held: bool
    next_fire_time: datetime | None
    trigger: str | None = Field(description="The event type that starts it.")


class PlanList(_Answer):
    plans: list[PublishedPlan]


class PlanInFull(PublishedPlan):
    definition: dict[str, Any] = Field(description="As `/api/plan-schema` describes it.")
    source: str
    log: list[LogLine]


class PlanProblem(_Answer):
    line: int
    text: str


class CheckedStep(_Answer):
    line: int
    action: str
    risk: Literal["notify", "change", "destructive"]
    undoable: bool
    cost: dict[str, float] | None = Field(description="Null if only a run can know it.")


class CheckedBudget(_Answer):
    budget: str
    asked: float
    cap: float


class DryRun(_Answer):
    ok: bool
    problems: list[PlanProblem]
    steps: list[CheckedStep]
    budgets: list[CheckedBudget]
    fire_times: list[datetime]
    destructive: list[str]


class Revert(_Answer):
    command: str
    state: State
    reason: str | None


class Resource(_Answer):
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
    created_at: datetime
    revert: Revert | None


class ResourceList(_Answer):
    resources: list[Resource]


class Run(_Answer):
    id: str
    app: str
    plan: str
    plan_version: int
    state: Literal["running", "paused", "completed", "aborted", "cancelled"]
    state_version: int
    reason: str | None
    teardown: Literal["waiting", "stopping", "reverting", "stuck", "done"]
    started_at: datetime
    ended_at: datetime | None


class RunList(_Answer):
    runs: list[Run]


class ControlledRun(Run):
    action_id: str


class RunStep(_Answer):
    name: str
    action: str
    state: State | Literal["not_started", "refused", "skipped"]
    skipped: bool
    reason: str | None
    command: str | None
    cost: dict[str, float]


class RunPhase(_Answer):
    name: str
    current: bool
    steps: list[RunStep]


class RunBudget(_Answer):
    used: float
    cap: float


class RunInFull(Run):
    actor: str
    phases: list[RunPhase]
    budgets: dict[str, RunBudget]
    resources: list[Resource]
    log: list[LogLine]


class StartedRun(RunInFull):
    replayed: bool


class Reconciling(_Answer):
    commands: list[Command]


class Option(_Answer):
    value: str | int
    label: str


class OptionList(_Answer):
    options: list[Option]
