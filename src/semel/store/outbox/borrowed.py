"""What every adapter for a caller's connection provides."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable
from typing import Any, NamedTuple

from semel.store.database import POLICY_VERSION, Tx
from semel.store.drivers.postgres.dialect import DECLARE_OPEN


class BorrowedTx(Tx):
    """Never committed or rolled back by us, and left with the settings it came with."""

    blocking: bool  # its methods never really wait, so `run_inline` can drive them
    errors: type[Exception]  # the driver's

    @abstractmethod
    def would_autocommit(self) -> bool: ...

    async def _done(self, result: Any) -> Any:
        return result if self.blocking else await result

    async def lock(self, names: Iterable[str]) -> None:
        # SQLite's writer holds the whole file. On PostgreSQL a lock would last until the caller
        # saw fit to commit, and stall every worker that needs it.
        assert self.dialect == "sqlite", "the ledger's locks are not for a caller's transaction"

    @contextlib.asynccontextmanager
    async def all_or_nothing(self) -> AsyncIterator[None]:
        """The caller may catch our error and commit, so half a write must not be left behind."""
        await self.run("SAVEPOINT semel_outbox")
        try:
            yield
        except BaseException:
            with contextlib.suppress(self.errors):  # the whole transaction may be gone already
                await self.run("ROLLBACK TO semel_outbox")
                await self.run("RELEASE semel_outbox")
            raise
        await self.run("RELEASE semel_outbox")


class Place(NamedTuple):
    """Which ledger a PostgreSQL connection reaches.

    The ledger's id would not do: a copy has the same one, and an older snapshot cannot see it.
    """

    server_started: str
    database: str
    table: str | None


async def place_of(tx: Tx) -> Place:
    """It fails nowhere, so that a transaction on the wrong database stays usable."""
    found = await tx.rows(
        "SELECT extract(epoch FROM pg_postmaster_start_time())::text, current_database()::text,"
        " to_regclass('semel_meta')::oid::text"
    )
    return Place(*found[0])


class BorrowedPostgres(BorrowedTx):
    dialect = "postgres"

    async def stamp(self) -> tuple[float, int]:
        # A snapshot from before the ledger was created sees its tables, but not their rows.
        found = await self.rows(
            "SELECT extract(epoch FROM clock_timestamp())::float8,"
            f" coalesce((SELECT {POLICY_VERSION} FROM semel_meta), -1)"
        )
        return found[0][0], found[0][1]

    async def make_durable(self) -> bool:
        """Make this one commit synchronous. Returns whether it reads from a fixed snapshot."""
        isolation = await self.value(
            f"SELECT current_setting('transaction_isolation'), {DECLARE_OPEN}, CASE"
            " WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')"
            " THEN set_config('synchronous_commit', 'on', true) END"
        )
        return isolation in ("repeatable read", "serializable")
