"""Finds the driver for a URL, or for a connection that a caller gives as `tx=`."""

from __future__ import annotations

import re
from pathlib import Path

from semel.core.errors import InvalidInput
from semel.host import Host
from semel.store.database import BorrowedTx, Database, Driver
from semel.store.drivers.postgres.driver import PostgresDriver
from semel.store.drivers.sqlite.driver import SqliteDriver

DRIVERS: dict[str, Driver] = {"sqlite": SqliteDriver(), "postgres": PostgresDriver()}


def database_at(url: str, host: Host) -> Database:
    for driver in DRIVERS.values():
        if database := driver.database_at(url, host):
            return database
    known = " or ".join(driver.example_url for driver in DRIVERS.values())
    # Only the scheme is quoted, as the rest may hold a password.
    scheme = re.match(r"[\w+]+://", url)
    found = f", not {scheme[0]}" if scheme else ""
    raise InvalidInput(f"the ledger's URL must begin with {known}{found}")


def ledger_file(url: str) -> Path | None:
    """The file that the URL names, if its ledger is one file on this machine."""
    return next(filter(None, (driver.file_at(url) for driver in DRIVERS.values())), None)


def transaction_of(connection: object, host: Host) -> BorrowedTx:
    for driver in DRIVERS.values():
        if tx := driver.borrow(connection, host):
            return tx
    *most, last = (name for driver in reversed(DRIVERS.values()) for name in driver.libraries)
    kind = type(connection)
    raise InvalidInput(
        f"tx= takes a connection of {', '.join(most)} or {last}, or a SQLAlchemy "
        "Session or Connection or a Django connection over one of them, "
        f"not {kind.__module__}.{kind.__qualname__}"
    )
