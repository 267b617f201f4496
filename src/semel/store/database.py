"""The one interface to both databases.

SQL is written once, with `?` for parameters and four forms that each database spells its own way:

    x IN (?*)          the parameter is a list
    FOR UPDATE [SKIP LOCKED]   dropped on SQLite, whose writer holds the whole file
    /*by an_index*/    after a table's name: SQLite, which has no statistics, must use that index
    batch              a table of the rows in a `Batch`, when one is given
"""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from semel.core.errors import InvalidInput, missing_extra
from semel.host import Host

T = TypeVar("T")
Row = Sequence[Any]
Hint = Literal["due", "changed"]
DEFAULT_URL = "sqlite:///semel.db"
FORMAT = 5  # the number of the last migration
# Every write compares this column of `semel_meta` with the policy that it has cached. In a ledger
# of another format it matches none, and loading the policy again then refuses the write.
POLICY_VERSION = f"CASE format WHEN {FORMAT} THEN policy_version ELSE -2 END"
SHORT_TRANSACTION_SECONDS = 15.0  # the longest that an ordinary one may last on PostgreSQL
# A change is stamped when its transaction begins. This much later, an ordinary one has ended.
SETTLE_SECONDS = SHORT_TRANSACTION_SECONDS + 1


class StoreDown(Exception):
    """The database did not answer. If `unsure`, the commit may have gone through."""

    def __init__(self, cause: str, *, unsure: bool = False, lasting: bool = False) -> None:
        super().__init__(cause)
        self.unsure = unsure
        self.lasting = lasting  # waiting will not help


class Busy(StoreDown):
    """Another connection holds the whole database."""


class Blocked(Exception):
    """Another transaction holds a row that this one needs. Nothing was written."""


class Batch(NamedTuple):
    columns: str  # such as "id text, at float8, n int8"
    rows: Sequence[Row]


class Tx(ABC):
    """One open transaction. Work done in it awaits nothing but its methods."""

    dialect: Literal["sqlite", "postgres"]
    clock_sql = "NULL"  # reads the clock inside a statement, where that saves a round trip
    has_standby = False  # see `Database`

    @abstractmethod
    async def rows(self, sql: str, *params: Any, batch: Batch | None = None) -> Sequence[Row]: ...

    @abstractmethod
    async def run(self, sql: str, *params: Any, batch: Batch | None = None) -> int:
        """Returns the number of rows written."""

    @abstractmethod
    async def lock(self, names: Iterable[str]) -> None:
        """Exclude other transactions that lock any of these names, until this one ends."""

    @abstractmethod
    async def stamp(self) -> tuple[float, int]:
        """The database's clock, and the version of the ledger's policy."""

    async def now(self) -> float:
        return (await self.stamp())[0]

    async def value(self, sql: str, *params: Any) -> Any:
        rows = await self.rows(sql, *params)
        return rows[0][0] if rows else None


Work = Callable[[Tx], Coroutine[Any, Any, T]]


class Database(ABC):
    """Used from the store's loop only, but for hints, `express` and `commits_quickly`."""

    dialect: Literal["sqlite", "postgres"]
    label: str  # fit for logs and pages: no password
    has_express = False  # whether `store.express` can be used; known once connected
    # Commits wait for a synchronous standby. A read may then see one that a failover would lose,
    # but `write` returns only once the standby has all that it wrote or read.
    has_standby = False

    @abstractmethod
    async def connect(self, *, create: bool) -> None: ...

    async def prepare_to_write(self) -> None:  # noqa: B027
        """Called once it is certain that this is, or is to become, a ledger."""

    @abstractmethod
    async def write(self, work: Work[T], *, lock_wait: float = 2.0, urgent: bool = False) -> T:
        """One durable transaction. An `urgent` one is short, and never queues for a connection."""

    @abstractmethod
    async def read(self, work: Work[T], *, quick: bool = False) -> T:
        """One snapshot. A `quick` one reads a few rows by index."""

    def commits_quickly(self) -> bool:
        """If so, `write` with no `lock_wait` never suspends, and may be called on any thread."""
        return False

    async def express(self, work: Work[T]) -> T:
        """Where `has_express`: from any loop, and each statement is a durable transaction."""
        return await self.write(work, urgent=True)

    @abstractmethod
    def life_lock_folder(self) -> Path: ...

    @abstractmethod
    def mark_file(self, ledger_id: str) -> Path:
        """Where this machine notes how far the ledger has got; see `store.marks`."""

    @abstractmethod
    async def settled_until(self) -> float:
        """Every change that is stamped up to this time has been committed, or never will be."""

    def pass_hints_here(self) -> None:  # noqa: B027
        """Send and hear hints on the running loop, which saves each a change of thread."""

    def listen(self, on_hint: Callable[[Hint], None]) -> None:  # noqa: B027
        """Hear other processes' hints, where the database can carry them."""

    def announce(self, hint: Hint) -> None:  # noqa: B027
        """Save other processes the wait for their next poll."""

    def drop_inherited(self) -> None:  # noqa: B027
        """In a forked child: let go of the parent's connections without disturbing them."""

    @abstractmethod
    async def close(self) -> None: ...


def ledger_url(url: str | None) -> str:
    if not isinstance(url, str | None):
        raise InvalidInput(f"url must be text, such as {DEFAULT_URL!r}, not {type(url).__name__}")
    return url or os.environ.get("SEMEL_URL") or DEFAULT_URL


def sqlite_path(url: str) -> Path | None:
    """The file that a `sqlite:///` URL names, or None for another kind of URL."""
    if not url.startswith("sqlite:"):
        return None
    path = url.removeprefix("sqlite:///")
    if path == url or not path:
        raise InvalidInput(
            f"{url!r} names no file: write sqlite:///relative.db or sqlite:////absolute/path.db"
        )
    if ":memory:" in path or "mode=memory" in path:
        raise InvalidInput("a ledger in memory forgets what has run; give it a file")
    if re.search(r"\?\w+=", path):  # as part of the name, it would open another, empty ledger
        raise InvalidInput(f"{url!r}: a SQLite URL takes no options; leave out ? and what follows")
    try:
        return Path(path).expanduser().resolve()
    except (RuntimeError, ValueError) as error:  # an unknown ~user, a loop of links, a NUL
        raise InvalidInput(f"{url!r} names no file: {error}") from None


def database_at(url: str, host: Host) -> Database:
    if path := sqlite_path(url):
        from semel.store.drivers.sqlite.database import SqliteDatabase

        return SqliteDatabase(path, host)
    if re.match(r"postgres(ql)?(\+\w+)?://", url):
        try:
            from semel.store.drivers.postgres.database import PostgresDatabase
        except ModuleNotFoundError:
            raise missing_extra("PostgreSQL", "postgres") from None
        return PostgresDatabase(re.sub(r"^\w+\+\w+", "postgresql", url))
    # Only the scheme is quoted, as the rest may hold a password.
    scheme = re.match(r"[\w+]+://", url)
    found = f", not {scheme[0]}" if scheme else ""
    raise InvalidInput(f"the ledger's URL must begin with sqlite:/// or postgresql://{found}")
