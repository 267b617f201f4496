"""What is used of each limit and budget. It needs none of the app's code."""

from __future__ import annotations

import json
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from semel.core.amounts import exact, total
from semel.core.budgets import Budget
from semel.core.costs import APP_WIDE
from semel.core.durations import Rate
from semel.core.flow import Limit, value_in
from semel.core.periods import Period, period_at
from semel.store import allowance, spending
from semel.store.database import Tx

VALUES_SHOWN = 20
_VALUES_READ = 1_000  # of a rate: those that had a start last
_OURS = "WHERE app = coalesce(?, app) ORDER BY app, name"


class Counted(NamedTuple):
    value: str
    running: int  # attempts and checks
    starts: int  # in the rate's period until now


class LimitUsage(NamedTuple):
    app: str
    limit: Limit
    actions: list[str]  # as stored
    values: list[Counted]  # the busiest first


class Spent(NamedTuple):
    value: str
    used: Decimal
    is_spent: bool


class BudgetUsage(NamedTuple):
    app: str
    budget: Budget
    period: Period
    values: list[Spent]  # the spent first, and then the most used
    spent: int  # how many values are
    waiting: int


async def of_limits(tx: Tx, app: str | None) -> list[LimitUsage]:
    sql = f"SELECT app, name, actions, starts, seconds, concurrency, per FROM semel_limits {_OURS}"
    now, found = await tx.now(), []
    for owner, name, text, starts, seconds, concurrency, per in await tx.rows(sql, app):
        limit, actions = (
            Limit(name, starts and Rate(starts, seconds), concurrency, per),
            json.loads(text),
        )
        running: Counter[str] = Counter()
        for key, count, _ in await allowance.places_taken(tx, owner, actions, now):
            running[value_in(key, limit)] += count
        started = await _starts(tx, owner, limit, now)
        values = [Counted(value, running[value], started[value]) for value in running | started]
        values.sort(key=lambda counted: (-counted.running - counted.starts, counted.value))
        found.append(LimitUsage(owner, limit, actions, values[:VALUES_SHOWN]))
    return found


async def _starts(tx: Tx, app: str, limit: Limit, now: float) -> Counter[str]:
    started: Counter[str] = Counter()
    if limit.rate is None:
        return started
    for value, counted_at, text in await tx.rows(
        "SELECT value, counted_at, recent FROM semel_starts /*by semel_starts_by_age*/"
        " WHERE app = ? AND name = ? ORDER BY counted_at DESC LIMIT ?",
        *(app, limit.name, _VALUES_READ),
    ):
        if bool(value) == bool(limit.per):  # or it was counted before `per` was changed
            slices = allowance.recent_starts(counted_at, text, limit.rate.per_seconds, now)
            started[value] = int(sum(part[2] for part in slices))
    return started


async def of_budgets(tx: Tx, app: str | None) -> list[BudgetUsage]:
    now, found = await tx.now(), []
    for owner, name in await tx.rows(f"SELECT app, name FROM semel_budgets {_OURS}", app):
        budget = (await spending.declared(tx, owner))[name]
        found.append(await _of_budget(tx, owner, budget, now))
    return found


async def _of_budget(tx: Tx, app: str, budget: Budget, now: float) -> BudgetUsage:
    assert budget.cap is not None
    period, cap = period_at(now, budget.every, budget.timezone), float(budget.cap)
    totals = (
        f"FROM semel_spending WHERE scope = ? AND app = ? AND budget = ? AND {spending.IN_PERIOD}"
        f" AND value {'<>' if budget.per else '='} ''"
    )
    ours = (APP_WIDE, app, budget.name, *period)
    # A cap is spent once it has no room for the cheapest command that it has turned away.
    by_value = (
        "SELECT value, used,"
        " CASE WHEN used >= ? OR used + turned_away > ? THEN 1 ELSE 0 END AS spent"
        " FROM (SELECT value, sum(CAST(used AS float8)) AS used, min(least_turned_away)"
        f" AS turned_away {totals} GROUP BY value) AS totals"
    )
    first = await tx.rows(
        f"SELECT value, spent, sum(spent) OVER () FROM ({by_value}) AS by_value"
        " ORDER BY spent DESC, used DESC, value LIMIT ?",
        *(cap, cap, *ours, VALUES_SHOWN),
    )
    shown = [row[0] for row in first]
    parts = await tx.rows(f"SELECT value, used {totals} AND value IN (?*)", *ours, shown)
    values = [
        Spent(value, total(exact(used) for whose, used in parts if whose == value), bool(spent))
        for value, spent, _ in first
    ]
    sql = "SELECT count(*) FROM semel_budget_waits WHERE app = ? AND budget = ?"
    waiting = await tx.value(sql, app, budget.name)
    return BudgetUsage(app, budget, period, values, int(first[0][2]) if first else 0, waiting)
