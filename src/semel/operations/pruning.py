"""Pruning a whole ledger, in transactions short enough for workers to carry on between them."""

from __future__ import annotations

import asyncio

from semel.core.errors import NotFound
from semel.core.limits import EARLY_SIGNAL_SECONDS
from semel.operations.findings import some_of
from semel.runtime.engine import Engine
from semel.store import budget_upkeep, health, signals
from semel.store.pruning import Pruned as Pruned
from semel.store.pruning import prune_batch
from semel.store.session import Session

# Where there is one writer, the others poll for their turn this often. A shorter gap
# could starve them.
_GAP_SECONDS = 0.01


async def prune(
    engine: Engine,
    older_than_seconds: float,
    *,
    app: str | None = None,
    action: str | None = None,
    forget_keys: bool = False,
) -> Pruned:
    """Prune the commands of one app, one action or the whole ledger. Returns the totals."""
    if not forget_keys:  # the digests that take the arguments' place are made from them
        engine.ledger.require_keys()
    total = Pruned()
    for its_app, stored in await _chosen(engine, app, action):
        total.add(await _in_batches(engine, older_than_seconds, its_app, stored, forget_keys))
    return total


async def _chosen(
    engine: Engine, app: str | None, action: str | None
) -> list[tuple[str | None, str | None]]:
    """Apps and stored action names. A name that the ledger does not know is likely a typo."""
    if app is None and action is None:
        return [(None, None)]
    known = await engine.ledger.read(lambda tx: health.every_action(tx, app))
    if not known and app is not None:
        raise NotFound(f"the ledger has no commands of an app {app!r}")
    if action is None:
        return [(app, None)]
    policy = engine.ledger.policy
    if chosen := [t for t in known if policy.stored_name(t.app, action) == t.name]:
        return [(tally.app, tally.name) for tally in chosen]
    names = some_of(sorted({policy.shown_name(t.app, t.name) for t in known})) or "none"
    raise NotFound(f"the ledger has no commands of an action {action!r:.80}; it has: {names}")


async def _in_batches(
    engine: Engine,
    older_than_seconds: float,
    app: str | None,
    action: str | None,
    forget_keys: bool,
) -> Pruned:
    ledger = engine.ledger
    before = await ledger.now() - older_than_seconds
    total = Pruned(resume_after=0)

    async def next_batch(session: Session) -> Pruned:
        return await prune_batch(
            session.tx,
            before,
            after=total.resume_after or 0,
            app=app,
            action=action,
            forget_keys=forget_keys,
        )

    while total.resume_after is not None:
        total.add(await ledger.transact(next_batch, repeatable=True))
        await asyncio.sleep(_GAP_SECONDS if ledger.database.has_one_writer else 0)
    await _forget_unwanted_signals(engine, older_than_seconds, app, action)
    while action is None and await ledger.transact(
        lambda session: budget_upkeep.forget_old_periods(session.tx, app, before), repeatable=True
    ):
        await asyncio.sleep(_GAP_SECONDS)
    return total


async def _forget_unwanted_signals(
    engine: Engine, older_than_seconds: float, app: str | None, action: str | None
) -> None:
    age = max(older_than_seconds, EARLY_SIGNAL_SECONDS)
    after: tuple[str, ...] | None = signals.BEFORE_ALL

    async def next_batch(session: Session) -> tuple[str, ...] | None:
        assert after is not None
        return await signals.forget_unwanted(session.tx, session.now - age, app, action, after)

    while (after := await engine.ledger.transact(next_batch, repeatable=True)) is not None:
        await asyncio.sleep(_GAP_SECONDS)
