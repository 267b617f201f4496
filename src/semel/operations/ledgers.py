"""Which ledger a face is on, and what time it is there."""

from __future__ import annotations

from semel.host import Host
from semel.runtime.engine import Engine
from semel.store.database import DEFAULT_URL as DEFAULT_URL
from semel.store.database import ledger_url as ledger_url
from semel.store.drivers.registry import database_at
from semel.store.drivers.registry import ledger_file as ledger_file


def label_at(url: str) -> str:
    """A name for the ledger that holds no password. It does not connect."""
    return database_at(url, Host()).label


def label(engine: Engine) -> str:
    return engine.ledger.label


def unique_id(engine: Engine) -> str:
    return engine.ledger.id


def product(engine: Engine) -> str:
    """The name of its database, such as "SQLite"."""
    return engine.ledger.database.product


def is_closed(engine: Engine) -> bool:
    """Whether it refuses new writes, because the app is shutting down."""
    return not engine.ledger.gate_is_open


def commits_by_size(engine: Engine) -> dict[int, int]:
    """How many commits this process has made, by the number of ops that each held."""
    return dict(engine.ledger.commits_by_size)


async def now(engine: Engine) -> float:
    return await engine.ledger.now()
