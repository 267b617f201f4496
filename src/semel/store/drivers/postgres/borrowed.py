"""What callers' PostgreSQL transactions have in common, whichever library they come from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from semel.store.database import POLICY_VERSION, BorrowedTx, Tx
from semel.store.drivers.postgres.dialect import CLOCK, DECLARE_OPEN, PostgresDialect


class Place(NamedTuple):
    """Which ledger a PostgreSQL connection reaches.

    The ledger's id would not do: a copy has the same one, and an older snapshot cannot see it.
    """

    server_started: str
    database: str
    table: str | None


async def place_of(tx: Tx) -> Place:
    """This fails on no database, so that a transaction on the wrong database stays usable."""
    found = await tx.rows(
        "SELECT extract(epoch FROM pg_postmaster_start_time())::text, current_database()::text,"
        " to_regclass('semel_meta')::oid::text"
    )
    return Place(*found[0])


class BorrowedPostgres(PostgresDialect, BorrowedTx):
    product = "PostgreSQL"

    async def lock(self, names: Iterable[str]) -> None:
        # A lock would last until the caller committed, and stall every worker that needs it.
        raise AssertionError("the ledger's locks are not for a caller's transaction")

    async def stamp(self) -> tuple[float, int]:
        # A snapshot from before the ledger was created sees its tables, but not their rows.
        found = await self.rows(
            f"SELECT {CLOCK}, coalesce((SELECT {POLICY_VERSION} FROM semel_meta), -1)"
        )
        return found[0][0], found[0][1]

    async def prepare_to_write(self) -> None:
        """Make this one commit synchronous, and let other processes see that it is open."""
        isolation = await self.value(
            f"SELECT current_setting('transaction_isolation'), {DECLARE_OPEN}, CASE"
            " WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')"
            " THEN set_config('synchronous_commit', 'on', true) END"
        )
        self.has_fixed_snapshot = isolation in ("repeatable read", "serializable")
