"""What is used of each limit and budget. It needs none of the app's code."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from semel.core.amounts import total
from semel.core.budgets import Budget
from semel.core.command import shown_args
from semel.core.costs import APP_WIDE
from semel.core.durations import Rate
from semel.core.flow import Limit, digest_of, spelled, value_in
from semel.core.limits import NAME_CHARS, storable
from semel.core.periods import Period, period_at
from semel.store import allowance, rows, spending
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
    spent: int  # how many values are spent
    waiting: int


async def of_limits(tx: Tx, app: str | None) -> list[LimitUsage]:
    sql = f"SELECT app, name, actions, starts, seconds, concurrency, per FROM semel_limits {_OURS}"
    now, found = await tx.now(), []
    for owner, name, text, starts, seconds, concurrency, per in await tx.rows(sql, app):
        limit, actions = (
            Limit(name, starts and Rate(starts, seconds), concurrency, per),
            json.loads(text),
        )
        running, commands = Counter[str](), dict[str, str]()
        for key, count, _, command in await allowance.places_taken(tx, owner, actions, now):
            running[value_in(key, limit)] += count
            commands[value_in(key, limit)] = command
        started = await _starts(tx, owner, limit, now, commands)
        busiest = [value for value, _ in (running + started).most_common(VALUES_SHOWN)]
        shown = await _shown(tx, per, {value: commands[value] for value in busiest})
        values = [Counted(shown[value], running[value], started[value]) for value in busiest]
        values.sort(key=lambda counted: (-counted.running - counted.starts, counted.value))
        found.append(LimitUsage(owner, limit, actions, values))
    return found


async def _shown(tx: Tx, per: str | None, commands: Mapping[str, str | None]) -> dict[str, str]:
    """Each digest's value as one of its commands shows it, or else the digest itself."""
    shown = {digest: f"#{digest}" for digest in commands}
    for record in await rows.by_ids(tx, filter(None, commands.values())) if per else ():
        if isinstance(args := shown_args(record), dict):
            text = spelled(args.get(per))
            shown[digest_of(text)] = storable(text[:NAME_CHARS])
    return shown


async def _starts(
    tx: Tx, app: str, limit: Limit, now: float, commands: dict[str, str]
) -> Counter[str]:
    """By value. It adds one of each value's commands to `commands`."""
    started: Counter[str] = Counter()
    if limit.rate is None:
        return started
    for value, counted_at, text, command in await tx.rows(
        "SELECT value, counted_at, recent, command FROM semel_starts /*by semel_starts_by_age*/"
        " WHERE app = ? AND name = ? ORDER BY counted_at DESC LIMIT ?",
        *(app, limit.name, _VALUES_READ),
    ):
        if bool(value) == bool(limit.per):  # or it was counted before `per` was changed
            slices = allowance.recent_starts(counted_at, text, limit.rate.per_seconds, now)
            started[value] = int(sum(part[2] for part in slices))
            commands.setdefault(value, command)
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
    sql = f"SELECT value, used, command {totals} AND value IN (?*)"
    parts = await tx.rows(sql, *ours, [row[0] for row in first])
    shown = await _shown(tx, budget.per, {value: command for value, _, command in parts})
    values = [
        Spent(shown[value], total(used for of, used, _ in parts if of == value), bool(spent))
        for value, spent, _ in first
    ]
    sql = "SELECT count(*) FROM semel_budget_waits WHERE app = ? AND budget = ?"
    waiting = await tx.value(sql, app, budget.name)
    return BudgetUsage(app, budget, period, values, int(first[0][2]) if first else 0, waiting)


async def budgets_waited_for(tx: Tx, app: str) -> list[str]:
    found = await tx.rows(
        "SELECT name FROM semel_budgets AS b WHERE app = ? AND EXISTS (SELECT 1"
        " FROM semel_budget_waits AS w WHERE w.app = b.app AND w.budget = b.name) ORDER BY name",
        app,
    )
    return [row[0] for row in found]
