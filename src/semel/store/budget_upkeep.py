"""Budgets through a deploy, an import and pruning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal

from semel.core import budgets, charges
from semel.core.amounts import checked_amount, exact, less, total
from semel.core.budgets import Budget
from semel.core.charges import Account
from semel.core.costs import APP_WIDE
from semel.core.errors import InvalidInput
from semel.core.record import Record
from semel.store import spending
from semel.store.database import Row, Tx
from semel.store.session import Session

SPENDING = "semel_spending"
_DELETED_AT_ONCE = 5_000
# Longer than any period, so a total that is this old counts towards no cap that renews.
_KEPT_SECONDS = 32 * 86_400.0


def _as_declared(budget: Budget | None) -> tuple[object, ...] | None:
    if budget is None or budget.cap is None:
        return None
    return str(budget.cap), budget.every, budget.timezone, budget.per, budget.over


async def declare(tx: Tx, app: str, ours: Mapping[str, Budget], *, drop: bool) -> list[str]:
    """Record the app's caps, and with `drop` forget any other.

    Returns the commands that wait for a cap which has changed, in their order.
    """
    held = await spending.declared(tx, app)
    names = {*ours, *(held if drop else ())}
    changed = sorted(n for n in names if _as_declared(ours.get(n)) != _as_declared(held.get(n)))
    if not changed:
        return []
    await tx.lock(spending.lock_name(app, name) for name in changed)
    await tx.run("DELETE FROM semel_budgets WHERE app = ? AND name IN (?*)", app, changed)
    for name in changed:
        if declared := _as_declared(ours.get(name)):
            sql = "INSERT INTO semel_budgets VALUES (?, ?, ?, ?, ?, ?, ?)"
            await tx.run(sql, app, name, *declared)
    sql = "SELECT command FROM semel_budget_waits WHERE app = ? AND budget IN (?*) ORDER BY place"
    return [row[0] for row in await tx.rows(sql, app, changed)]


async def wake(session: Session, commands: Sequence[str]) -> None:
    for record in (await session.load(commands)).values():
        budgets.wake(record, session.now)


async def forget_old_periods(tx: Tx, app: str | None, before: float) -> bool:
    """Delete some totals that no cap is held against any more. Says if there were any."""
    account = ", ".join(Account._fields)
    deleted = await tx.run(
        f"DELETE FROM semel_spending WHERE ({account}) IN (SELECT {account} FROM semel_spending"
        " WHERE scope = ? AND app = coalesce(?, app) AND period > 0 AND charged_at < ? LIMIT ?)",
        *(APP_WIDE, app, min(before, await tx.now() - _KEPT_SECONDS), _DELETED_AT_ONCE),
    )
    return deleted > 0


def require_readable(record: Record) -> None:
    """Raises as damaged facts would in the middle of a write."""
    charges.held_by(record)
    for cost in record.facts.costs or ():
        checked_amount(exact(cost["amount"]), "a cost")


class Import:
    """Adds a snapshot's spending to the ledger's, and counts once a command that both hold."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._since: dict[Account, Decimal] = {}  # what the ledger knows better than the snapshot

    def take_command(self, ours: Record | None, theirs: Record, *, is_taken: bool) -> None:
        if not (theirs.facts.charges or (ours and ours.facts.charges)):
            return
        here = charges.held_by(ours) if ours else []
        more = charges.held_by(theirs) + [(at, amount.copy_negate()) for at, amount in here]
        if is_taken:
            self._session.spending.enter(more)
        for account, amount in () if is_taken else more:
            self._since[account] = less(self._since.get(account, 0), amount)

    async def take_totals(self, values: Sequence[Row], place: str) -> None:
        """They follow the commands. They are higher than those only if some were pruned."""
        session, theirs = self._session, {Account(*row[:5]): row[5:8] for row in values}
        try:
            for text, charged_at, _ in theirs.values():
                checked_amount(exact(text), "used"), float(charged_at)
        except (ArithmeticError, ValueError, TypeError):
            raise InvalidInput(f"{place} or soon after: an amount cannot be read") from None
        await session.flush()
        await session.tx.lock({spending.lock_name(at.app, at.budget) for at in theirs})
        ours, written = await spending.totals(session.tx, list(theirs)), []
        for account, (text, charged_at, command) in theirs.items():
            used, last = ours.get(account, (Decimal(0), charged_at))
            at_least = total([text, self._since.get(account, 0)])
            written.append((account, max(used, at_least), max(last, charged_at), command))
        await spending.write_totals(session.tx, written)
