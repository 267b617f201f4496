"""The JSON that the probes and the manifest give."""

from typing import Any, Literal

from pydantic import Field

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
    idempotent_seconds: Number
    timeout: Number
    max_attempts: int
    prepares: bool
    approval: bool
    doubt: Literal["hold", "ignore", "resend"]
    pause_after: int | None
    concurrency: int | None
    rate: str | None
    renamed_from: str | None
    arguments: dict[str, Any] = Field(description="A JSON Schema.")
    result: dict[str, Any] = Field(description="A JSON Schema.")


class DeclaredBudget(ResponseBody):
    default: Number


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
    options: dict[str, dict[str, Any]]
    events: dict[str, Any] = Field(description="The JSON Schema of each one's payload.")
    ready: bool = Field(description="Whether this process may be given commands.")
    healthy: bool = Field(description="Whether nothing at all has failed or gone unverified.")
    promises: list[PromiseStatus]
    findings: list[DoctorFinding]
