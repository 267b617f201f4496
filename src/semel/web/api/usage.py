"""Limits and budgets, with what is used of each."""

from fastapi import APIRouter, Response
from pydantic import Field

from semel.core.budgets import Every, Over
from semel.operations import usage
from semel.web.api import wire
from semel.web.api.access import Viewer
from semel.web.api.models import Number, ResponseBody, Timestamp

router = APIRouter(tags=["limits and budgets"])

_MOST = "With `per`, that of the value which has most."


class LimitValue(ResponseBody):
    value: str
    running: int
    starts: int


class Limit(ResponseBody):
    name: str | None = Field(description="Null for an action's own rate and concurrency.")
    app: str
    actions: list[str]
    rate: str | None
    concurrency: int | None
    per: str | None
    running: int = Field(description=f"Attempts and checks under way. {_MOST}")
    starts: int = Field(description=f"Starts that count against the rate now. {_MOST}")
    values: list[LimitValue] = Field(description="With `per`, the busiest.")


class LimitList(ResponseBody):
    limits: list[Limit]


class BudgetValue(ResponseBody):
    value: str
    used: Number
    spent: bool


class Budget(ResponseBody):
    name: str
    app: str
    cap: Number
    every: Every | None
    timezone: str | None
    per: str | None
    over: Over
    used: Number = Field(description=f"In the present period. {_MOST}")
    spent: bool = Field(description="Whether it is full, or too full for one that it turned away.")
    waiting: int = Field(description="Commands that wait for it to renew.")
    renews_at: Timestamp | None
    values: list[BudgetValue] = Field(description="With `per`, the spent and then the most used.")


class BudgetList(ResponseBody):
    budgets: list[Budget]


@router.get("/api/limits", response_model=LimitList)
async def list_limits(access: Viewer) -> Response:
    found = [Limit(**limit) for limit in await usage.limits(access.engine)]
    return wire.json_response(LimitList(limits=found))


@router.get("/api/budgets", response_model=BudgetList)
async def list_budgets(access: Viewer) -> Response:
    """Those that have a cap."""
    found = [Budget(**budget) for budget in await usage.budgets(access.engine)]
    return wire.json_response(BudgetList(budgets=found))
