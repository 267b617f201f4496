"""Forgets the keys of finished requests, once they are older than `keep`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from semel import kernel
from semel.kernel import AppLedger, Session
from semel.middleware.requests import ACTION

log = logging.getLogger("semel")

_SWEEP_SECONDS = (0.1, 60.0)  # between sweeps: a tenth of `keep`, within these bounds
_BETWEEN_BATCHES_SECONDS = 0.005  # other processes need their turn at a SQLite file


async def keep_sweeping(engine: AppLedger, keep: Callable[[], float]) -> None:
    ledger, app = engine.ledger, engine.registry.name

    async def forget_old(after: int, session: Session) -> int | None:
        if not after:
            await kernel.forget_departed_workers(session.tx, session.now)
        return await kernel.forget_commands(session.tx, app, ACTION, session.now - keep(), after)

    shortest, longest = _SWEEP_SECONDS
    while True:
        try:
            after: int | None = 0
            while after is not None:
                after = await ledger.transact(partial(forget_old, after), repeatable=True)
                await asyncio.sleep(_BETWEEN_BATCHES_SECONDS)
        except Exception as error:
            log.warning("old keys could not be pruned: %s", error)
        await asyncio.sleep(min(max(keep() / 10, shortest), longest))
