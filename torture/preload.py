"""What the forking process does once, so that no worker has to."""

import asyncio
import gc
import importlib
import logging
import tempfile

from torture.shop import declared


async def _warm_up() -> None:
    """semel loads its parts, and compiles each action's types, when they are first used."""
    shop = declared(frozenset())
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/warm-up.db"
        async with shop.app.open(url=url):
            await shop.actions["tally"].signal("warm-up", "coin", "gold")
            await shop.actions["wired"].settle([], apply=True)


for module in (
    *("torture.processes", "torture.target", "torture.worker"),
    *("filelock", "semel.store.drivers.postgres.database"),
):
    importlib.import_module(module)
logging.disable(logging.WARNING)  # that it has created a ledger
asyncio.run(_warm_up())
logging.disable(logging.NOTSET)
gc.freeze()
