"""Costs that no cap binds, as workers have found them, so that the doctor needs no code to tell."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from semel.store.database import Batch, Tx
from semel.store.extensions import EXTENSIONS


class Unbound(NamedTuple):
    action: str
    budget: str  # empty if a function gives the cost, and has yet to be called
    if_unscoped: int  # 1 if scoped caps may bind it, as no command has been seen without them

    def __str__(self) -> str:
        return f"{self.action} ({self.budget})" if self.budget else self.action


async def read(tx: Tx, app: str | None) -> dict[str, set[Unbound]]:
    found: dict[str, set[Unbound]] = {}
    sql = "SELECT * FROM semel_unbound_costs WHERE app = coalesce(?, app)"
    for owner, *rest in await tx.rows(sql, app):
        found.setdefault(owner, set()).add(Unbound(*rest))
    return found


async def replace(tx: Tx, app: str, held: Collection[Unbound], ours: Collection[Unbound]) -> None:
    if set(held) != set(ours):
        await tx.run("DELETE FROM semel_unbound_costs WHERE app = ?", app)
        await tx.run(
            "INSERT INTO semel_unbound_costs SELECT ?, action, budget, if_unscoped FROM batch"
            " WHERE true ON CONFLICT DO NOTHING",
            app,
            batch=Batch("action text, budget text, if_unscoped int4", sorted(ours)),
        )


async def worth_telling(tx: Tx, app: str, found: Collection[Unbound]) -> list[Unbound]:
    """Without those that a door's own caps may bind, and those that a fuller one repeats."""
    if any(each.if_unscoped for each in found):
        if any([await extension.caps_budgets_of(tx, app) for extension in EXTENSIONS]):
            found = [each for each in found if not each.if_unscoped]
    named = {each.action for each in found if each.budget}
    return sorted(
        {each._replace(if_unscoped=0) for each in found if each.budget or each.action not in named}
    )
