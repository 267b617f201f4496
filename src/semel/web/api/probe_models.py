"""The JSON that the probes and the manifest give."""

from typing import Any, Literal

from pydantic import Field

from semel.core.budgets import Every, Over
from semel.operations.findings import Status
from semel.web.api.models import Number, ResponseBody


class Alive(ResponseBody):
    status: Literal["ok"]


class Ready(ResponseBody):
    status: Literal["ready"]


class DeclaredModule(ResponseBody):
    api: str = Field(description="The version of semel's module API that it was written for.")


class DeclaredAction(ResponseBody):
    risk: Literal["notify", "change", "destructive"]
    cost: dict[str, Any] | str = Field(description="By budget; text if a function works it out.")
    revert: bool
    reconcile: bool
    check: bool
    workflow: bool
    version: int = 1
    undo: bool = Field(False, description="It has an undo or, as a workflow, undoes its steps.")
    idempotent_seconds: Number
    timeout: Number
    max_attempts: int
    prepares: bool
    approval: bool
    people: int = Field(0, description="How many named people must approve; 0 if anyone may.")
    approval_when: bool = Field(False, description="Whether a function says which are held.")
    limits: list[str] = Field(default_factory=list)
    doubt: Literal["hold", "ignore", "resend"]
    pause_after: int | None
    concurrency: int | None
    rate: str | None
    renamed_from: str | None
    arguments: dict[str, Any] = Field(description="A JSON Schema.")
    result: dict[str, Any] = Field(description="A JSON Schema.")


class DeclaredBudget(ResponseBody):
    default: Number
    cap: Number | None = None
    every: Every | None = None
    timezone: str | None = None
    per: str | None = None
    over: Over | None = None


class DeclaredLimit(ResponseBody):
    rate: str | None
    concurrency: int | None
    per: str | None


class DeclaredSchedule(ResponseBody):
    action: str
    args: dict[str, Any] | str = Field(description="Text if a function works them out.")
    cron: str
    timezone: str
    grace: Number
    missed: Literal["skip", "run_once"]
    overlap: Literal["allow", "skip"]


class PromiseStatus(ResponseBody):
    name: str
    status: Status


class DoctorFinding(ResponseBody):
    topic: str
    status: Status
    text: str
    remedy: str | None
    blocks_readiness: bool


class Manifest(ResponseBody):
    app: str
    modules: dict[str, DeclaredModule]
    actions: dict[str, DeclaredAction]
    budgets: dict[str, DeclaredBudget]
    limits: dict[str, DeclaredLimit] = Field(default_factory=dict)
    schedules: dict[str, DeclaredSchedule] = Field(default_factory=dict)
    options: dict[str, dict[str, Any]]
    events: dict[str, Any] = Field(description="The JSON Schema of each one's payload.")
    ready: bool = Field(description="Whether this process may be given commands.")
    healthy: bool = Field(description="Whether nothing at all has failed or gone unverified.")
    promises: list[PromiseStatus]
    findings: list[DoctorFinding]
