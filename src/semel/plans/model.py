"""A plan's shape. The JSON Schema for editors is made from these models."""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import WithJsonSchema
from pydantic_core import PydanticCustomError

from semel.core.durations import seconds

MOST_PHASES = 100
MOST_STEPS = 500

OnFailure = Literal["skip", "pause", "abort"]
ON_FAILURE_BY_RISK: dict[str, OnFailure] = {
    "notify": "skip",
    "change": "pause",
    "destructive": "abort",
}

Name = Annotated[str, Field(pattern=r"^\w[\w -]*$", max_length=64)]
Declared = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=255)]
Seconds = Annotated[
    float,
    BeforeValidator(lambda value: seconds(value, "it")),
    WithJsonSchema({"type": ["string", "number"], "examples": ["90s", "10m", "1h30m"]}),
]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Step(Part):
    action: Declared
    name: Name | None = Field(None, description="Lets later steps use its result.")
    args: dict[str, Any] = Field(default_factory=dict)
    on_failure: OnFailure | None = Field(None, description="By default, as the action's risk says.")


class Trigger(Part):
    event: Declared
    where: dict[str, Any] = Field(default_factory=dict, description="Fields that must be equal.")


class Until(Part):
    after: Seconds | None = None
    event: Declared | None = None
    where: dict[str, Any] = Field(default_factory=dict, description="Fields that must be equal.")
    timeout: Seconds | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.after is None) == (self.event is None):
            raise PydanticCustomError("until", "give either after or event")
        if self.event is None and (self.where or self.timeout is not None):
            raise PydanticCustomError("until", "where and timeout go with event, not with after")
        return self


class Phase(Part):
    name: Name
    steps: list[Step] = Field(default_factory=list)
    parallel: bool = Field(False, description="Start all of its steps together.")
    until: Until | None = None

    def named_steps(self) -> dict[str, Step]:
        return {step.name or f"{self.name}.{n}": step for n, step in enumerate(self.steps, 1)}


class Schedule(Part):
    cron: str = Field(max_length=255)
    timezone: str = Field("UTC", max_length=255)
    grace: Seconds = Field(300.0, description="A tick later than this is missed.")
    missed: Literal["skip", "run_once"] = "skip"


class Plan(Part):
    name: Name
    renamed_from: Name | None = Field(None, exclude=True, description="The name that it had.")
    description: str = ""
    schedule: Schedule | None = None
    trigger: Trigger | None = None
    overlap: Literal["skip", "allow"] = "skip"
    budgets: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    phases: list[Phase] = Field(min_length=1, max_length=MOST_PHASES)


# The fields that hold a part, or a list of them.
PARTS: dict[str, type[Part]] = {
    "phases": Phase,
    "steps": Step,
    "until": Until,
    "schedule": Schedule,
    "trigger": Trigger,
}


@lru_cache(maxsize=256)
def stored_plan(definition: str) -> Plan:
    return Plan.model_validate_json(definition)
