"""The totals that caps are held against, kept in step with the charges in commands' facts.

A budget's totals are read and written only under its lock, so two machines cannot both take the
last of a cap.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal

from semel.core import budgets, charges
from semel.core.amounts import Amount, exact, less, plain, total
from semel.core.budgets import NOT_ACCEPTED, Budget, Shortfall
from semel.core.charges import Account, Changes
from semel.core.costs import APP_WIDE, Cost
from semel.core.periods import ALL_TIME, Period, period_at
from semel.core.record import Record
from semel.core.rule import State
from semel.store import rows
from semel.store.database import Batch, Tx

_ACCOUNT = "scope text, app text, budget text, value text, period float8"
_SAME_ACCOUNT = " AND ".join(f"s.{name} = batch.{name}" for name in Account._fields)
# A total counts if it was added to during the period. After a change of `every` or `timezone`,
# that takes in all that may have been spent in the new period, under whichever old one.
IN_PERIOD = "charged_at >= ? AND period + 0 < ?"
_USED = (
    "SELECT used FROM semel_spending /*by semel_spending_lately*/"
    f" WHERE scope = ? AND app = ? AND budget = ? AND value = ? AND {IN_PERIOD}"
)
_WAITERS_READ = 1_000
# While a deploy changes a cap, a worker with the former one must not put a command off for long.
_DURING_A_DEPLOY_SECONDS = 60.0
_SEVERITY = ("refuse", "hold", "wait")


def lock_name(app: str, budget: str) -> str:
    return f"budget/{app}/{budget}"


class Spending:
    """One transaction's changes to the totals."""

    def __init__(self, tx: Tx, now: float) -> None:
        self._tx = tx
        self._now = now
        self._locked: set[str] = set()
        self._changes: dict[Account, Decimal] = {}
        self._current: set[Account] = set()  # those that were found to be of the present period
        self._stored: dict[tuple[Account, Period], Decimal] = {}
        self._waits: dict[str, tuple[str, str, str, str, float, int]] = {}
        self._commands: dict[Account, str] = {}  # the last to be charged to each
        self._turned_away: dict[Account, float] = {}
        self._done_waiting: set[str] = set()
        self._declared: dict[str, dict[str, Budget]] = {}

    def settle(self, record: Record) -> None:
        """Call it whenever a record that has costs or charges is about to be written."""
        if record.facts.over_budget == "wait" and record.state != State.PENDING:
            self._done_waiting.add(record.id)
        self.enter(changes := charges.settle(record, self._now))
        self._commands |= {account: record.id for account, amount in changes if amount > 0}

    def enter(self, changes: Changes) -> None:
        for account, amount in changes:
            self._changes[account] = total([self._changes.get(account, 0), amount])

    def add(self, app: str, scope: str, budget: str, amount: Amount) -> None:
        """Count an amount that no command's charge stands for against a scoped cap."""
        self.enter([(Account(scope, app, budget, "", ALL_TIME.start), exact(amount))])

    async def _lock(self, names: Iterable[tuple[str, str]]) -> None:
        if wanted := {lock_name(*name) for name in names} - self._locked:
            await self._tx.lock(wanted)
            self._locked |= wanted

    async def _used(self, account: Account, period: Period) -> Decimal:
        if (account, period) not in self._stored:
            found = await self._tx.rows(_USED, *account[:4], *period)
            self._stored[account, period] = total(row[0] for row in found)
        return total([self._stored[account, period], self._changes.get(account, 0)])

    def _account(self, record: Record, cost: Cost) -> Account:
        period = charges.period_of(cost, self._now)
        return Account(cost["scope"], record.app, cost["budget"], cost["value"], period.start)

    async def _shortfall(self, record: Record, costs: Sequence[Cost]) -> Shortfall | None:
        needs = [(cost, charges.still_needed(record, cost, self._now)) for cost in costs]
        await self._lock((record.app, cost["budget"]) for cost, amount in needs if amount)
        found = []
        for cost, amount in needs:
            if amount:
                account, period = self._account(record, cost), charges.period_of(cost, self._now)
                self._current.add(account)
                short = Shortfall(cost, await self._used(account, period))
                if total([short.used, amount]) > exact(cost["cap"]):
                    found += [] if budgets.may_overspend(record, short) else [short]
        return min(found, key=lambda short: _SEVERITY.index(short.over), default=None)

    async def affords(self, record: Record) -> bool:
        """Whether every cap has room for its next attempt. If not, it is turned away."""
        self.settle(record)
        if record.facts.over_budget == "wait":
            self._done_waiting.add(record.id)
        short = await self._shortfall(record, record.facts.costs or ())
        if short is None:
            return True
        cost, longest = short.cost, None
        if cost["scope"] == APP_WIDE and exact(cost["amount"]) <= exact(cost["cap"]):
            account, amount = self._account(record, cost), float(cost["amount"])
            self._turned_away[account] = min(amount, self._turned_away.get(account, amount))
        if short.over == "wait":
            place = (cost["budget"], cost["value"], float(cost["amount"]), record.seq)
            self._waits[record.id] = (record.id, record.app, *place)
            if not await self._is_as_declared(record.app, cost):
                longest = _DURING_A_DEPLOY_SECONDS
        budgets.turn_away(record, short, self._now, longest)
        return False

    async def _is_as_declared(self, app: str, cost: Cost) -> bool:
        if app not in self._declared:
            self._declared[app] = await declared(self._tx, app)
        budget = self._declared[app].get(cost["budget"])
        return budget is not None and budget.cost(exact(cost["amount"]), cost["value"]) == cost

    def reserve(self, record: Record) -> None:
        """For an attempt that `affords` has allowed, and that has just been begun."""
        for cost in record.facts.costs or ():
            charges.take(record, cost, record.attempt, self._now)
        self.settle(record)

    async def accept(self, records: Sequence[Record], *, all_or_none: bool) -> dict[str, str]:
        """Charge new records that are about to be inserted. Returns why some must not be, by id."""
        keys = [(record.app, record.action, record.key) for record in records]
        taken, before, refusals = set(await rows.by_keys(self._tx, keys)), dict(self._changes), {}
        for key, record in zip(keys, records, strict=True):
            if key in taken:
                continue
            costs = [cost for cost in record.facts.costs or () if cost["over"] == NOT_ACCEPTED]
            if short := await self._shortfall(record, costs):
                refusals[record.id] = short.explained(record)
                continue
            taken.add(key)
            for cost in costs:
                charges.take(record, cost, None, self._now)
            self.settle(record)
        if refusals and all_or_none:
            self._changes = before
        return refusals

    async def flush(self) -> list[str]:
        """Write it all. Returns the waiting commands that a returned charge has made room for."""
        changes = {account: amount for account, amount in self._changes.items() if amount}
        self._changes, self._stored = {}, {}
        if changes:
            await self._write_totals(changes)
        await self._write_turned_away()
        returned = [a for a, amount in changes.items() if amount < 0 and a.scope == APP_WIDE]
        return [command for account in returned for command in await self._with_room(account)]

    async def _write_totals(self, changes: dict[Account, Decimal]) -> None:
        await self._lock((account.app, account.budget) for account in changes)
        held, written = await totals(self._tx, list(changes)), []
        for account, amount in changes.items():
            used, charged_at = held.get(account, (Decimal(0), account.period))
            # A total that was pruned has nothing left to return to.
            used = max(Decimal(0), total([used, amount]))
            # A charge that is taken again late belongs to its own period, and not to the present.
            is_new = amount > 0 and account in self._current
            charged_at = max(charged_at, self._now) if is_new else charged_at
            written.append((account, used, charged_at, self._commands.get(account)))
        await write_totals(self._tx, written)

    async def _write_turned_away(self) -> None:
        tx, waits, self._waits = self._tx, self._waits, {}
        gone, self._done_waiting = sorted({*waits, *self._done_waiting}), set()
        turned_away, self._turned_away = self._turned_away, {}
        if gone:
            await tx.run("DELETE FROM semel_budget_waits WHERE command IN (?*)", gone)
        columns = "command text, app text, budget text, value text, amount float8, place int8"
        await tx.run(
            "INSERT INTO semel_budget_waits SELECT * FROM batch",
            batch=Batch(columns, list(waits.values())),
        )
        await tx.run(
            "UPDATE semel_spending AS s SET least_turned_away = batch.amount FROM batch"
            f" WHERE {_SAME_ACCOUNT} AND coalesce(s.least_turned_away > batch.amount, true)",
            batch=Batch(f"{_ACCOUNT}, amount float8", [(*a, n) for a, n in turned_away.items()]),
        )

    async def _with_room(self, account: Account) -> list[str]:
        waiting = await self._tx.rows(
            "SELECT command, amount FROM semel_budget_waits /*by semel_budget_queue*/"
            " WHERE app = ? AND budget = ? AND value = ? ORDER BY place LIMIT ?",
            *(account.app, account.budget, account.value, _WAITERS_READ),
        )
        budget = (await declared(self._tx, account.app)).get(account.budget) if waiting else None
        if budget is None or budget.cap is None:
            return []
        period = period_at(self._now, budget.every, budget.timezone)
        room, found = less(budget.cap, await self._used(account, period)), []
        for command, amount in waiting:
            if exact(amount) <= room:
                room = less(room, amount)
                found.append(command)
        await self._tx.run("DELETE FROM semel_budget_waits WHERE command IN (?*)", found)
        return found


async def totals(tx: Tx, accounts: Sequence[Account]) -> dict[Account, tuple[Decimal, float]]:
    """What each has used, and when it was last added to."""
    found = await tx.rows(
        "SELECT batch.*, s.used, s.charged_at FROM batch CROSS JOIN semel_spending AS s"
        f" WHERE {_SAME_ACCOUNT}",
        batch=Batch(_ACCOUNT, accounts),
    )
    return {Account(*row[:5]): (exact(row[5]), row[6]) for row in found}


async def write_totals(
    tx: Tx, values: Sequence[tuple[Account, Decimal, float, str | None]]
) -> None:
    await tx.run(
        "INSERT INTO semel_spending SELECT batch.*, NULL FROM batch WHERE true"
        f" ON CONFLICT ({', '.join(Account._fields)})"
        " DO UPDATE SET used = excluded.used, charged_at = excluded.charged_at,"
        " command = coalesce(excluded.command, semel_spending.command)",
        batch=Batch(
            f"{_ACCOUNT}, used text, charged_at float8, command text",
            [(*account, str(used), *rest) for account, used, *rest in values],
        ),
    )


async def used_in(tx: Tx, app: str, scope: str) -> dict[str, float]:
    """What the commands under a scoped cap have used, by budget."""
    sql = "SELECT budget, used FROM semel_spending WHERE scope = ? AND app = ?"
    return {budget: plain(used) for budget, used in await tx.rows(sql, scope, app)}


async def lock_scopes(tx: Tx, scopes: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
    """Of these pairs of app and scope, those that have totals, which cannot change from now on."""
    sql = "SELECT app, scope, budget FROM semel_spending WHERE scope IN (?*)"
    found = await tx.rows(sql, [scope for _, scope in scopes]) if scopes else []
    if found := [row for row in found if (row[0], row[1]) in scopes]:
        await tx.lock({lock_name(app, budget) for app, _, budget in found})
    return {(app, scope) for app, scope, _ in found}


async def forget_scope(tx: Tx, app: str, scope: str) -> None:
    await tx.run("DELETE FROM semel_spending WHERE scope = ? AND app = ?", scope, app)


async def declared(tx: Tx, app: str) -> dict[str, Budget]:
    sql = "SELECT name, cap, every, timezone, per, when_over FROM semel_budgets WHERE app = ?"
    found = await tx.rows(sql, app)
    return {name: Budget(name, 0, exact(cap), *rest) for name, cap, *rest in found}
