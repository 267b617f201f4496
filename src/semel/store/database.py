"""The interface of a store driver. Everything that differs between databases is behind it.

The rest of semel never asks which database it has. It calls these methods, and where two databases
need different treatment it reads a capability flag of `Database`. `tests/drivers` holds every
driver to this interface.

SQL is written once, with `?` for parameters and five forms that each driver spells its own way:

    x IN (?*)                   the parameter is a list
    x IS NOT DISTINCT FROM y    equal, or both NULL
    FOR UPDATE [SKIP LOCKED]    locks rows; dropped where one writer holds the whole database
    /*by an_index*/             after a table's name: the index to use, if the planner can be told
    batch                       a table of the rows in a `Batch`, when one is given
"""

from __future__ import annotations

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from semel.core.errors import InvalidInput
from semel.host import Host

T = TypeVar("T")
Row = Sequence[Any]
Hint = Literal["due", "changed"]
DEFAULT_URL = "sqlite:///semel.db"
FORMAT = 5  # the number of the last migration
# Every write compares this column of `semel_meta` with the policy that it has cached. In a ledger
# of another format it matches none, and loading the policy again then refuses the write.
POLICY_VERSION = f"CASE format WHEN {FORMAT} THEN policy_version ELSE -2 END"
SHORT_TRANSACTION_SECONDS = 15.0  # the longest that an urgent write or a quick read may last
# A change is stamped when its transaction begins. This much later, an urgent write has ended.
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

    def by_column(self) -> tuple[list[Row], list[bool]]:
        """Its columns, and whether each is the same in every row, so that it can be sent once.

        Most are. The first is never said to be, as something must tell how many rows there are.
        """
        columns: list[Row] = list(zip(*self.rows, strict=True))
        return columns, [False, *(c.count(c[0]) == len(c) for c in columns[1:])]


class Column(NamedTuple):
    name: str
    type: str  # as in a `Batch`: text, int8 or float8
    place_in_key: int  # in the primary key, from 1; 0 if it is no part of it


class Assessment(NamedTuple):
    """One answer to a question of the doctor."""

    status: Literal["ok", "warning", "unverified", "failed"]
    text: str
    remedy: str | None = None


class Tx(ABC):
    """One open transaction. Work done in it awaits nothing but its methods."""

    clock_sql = "NULL"  # reads the clock inside a statement, or is NULL where SQL cannot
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

    @property
    def as_stored(self) -> Tx:
        """The same transaction, without the encryption that may be wrapped around it."""
        return self

    def protected(self, table: str, names: Iterable[str], row: Row) -> Row:
        """These columns of a table as they are to be written. See `store/encryption.py`."""
        return row

    async def now(self) -> float:
        return (await self.stamp())[0]

    async def value(self, sql: str, *params: Any) -> Any:
        rows = await self.rows(sql, *params)
        return rows[0][0] if rows else None

    @abstractmethod
    async def define(self, statement: str) -> None:
        """Run one statement of a migration, whose types are spelled as in standard SQL."""

    @abstractmethod
    async def existing(self, names: Iterable[str]) -> set[str]:
        """Which of these tables and indexes the database has, in a usable state."""

    @abstractmethod
    async def columns(self, table: str) -> list[Column]:
        """In the order of their definition."""

    @abstractmethod
    async def keep_to_indexes(self) -> None:
        """For the rest of this transaction, scan no whole table, whatever the statistics say."""

    @abstractmethod
    def is_refusal_of_values(self, error: Exception) -> bool:
        """Whether the database turned a row down, as for a constraint or a number out of range."""


Work = Callable[[Tx], Coroutine[Any, Any, T]]


class BorrowedTx(Tx):
    """A caller's own transaction, given as `tx=`.

    We never commit it or roll it back, and we leave its connection with the settings it came with.
    """

    product: ClassVar[str]  # as in `Database`
    blocking: bool  # its methods never really wait, so `run_inline` can drive them
    errors: type[Exception]  # what the caller's library raises
    # Others' commits since it began are invisible to it. Known after `prepare_to_write`.
    has_fixed_snapshot = False

    @abstractmethod
    def would_autocommit(self) -> bool: ...

    @abstractmethod
    async def prepare_to_write(self) -> None:
        """Make its commit safe for the ledger, or raise `InvalidInput` if that cannot be done."""

    async def _done(self, result: Any) -> Any:
        return result if self.blocking else await result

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


class Database(ABC):
    """Used from the store's loop only, unless a method says otherwise."""

    product: ClassVar[str]  # to show to people, and never to decide by
    label: str  # fit for logs and pages: no password
    file: Path | None = None  # if the whole ledger is one file on this machine

    # Capabilities.

    # A write holds the whole database. So writes commit in the order of their stamps, others must
    # be left a turn between long ones, and none can be made while a caller's transaction is open.
    has_one_writer: ClassVar[bool]
    # Its clock is the `Host`'s, and the first write after a step of that clock moves the timers.
    uses_host_clock: ClassVar[bool]
    # `autocommit` can be used, with `clock_sql` and writes inside WITH. Known once connected.
    has_autocommit = False
    # `listen` hears what other processes `announce`. Known once connected.
    hears_hints = False
    # Commits wait for a synchronous standby. A read may then see one that a failover would lose,
    # but `write` returns only once the standby has all that it wrote or read.
    has_standby = False

    # Opening and closing.

    @abstractmethod
    async def connect(self, *, create: bool) -> None: ...

    async def prepare_to_write(self) -> None:  # noqa: B027
        """Called once it is certain that this is, or is to become, a ledger."""

    def drop_inherited(self) -> None:  # noqa: B027
        """In a forked child: let go of the parent's connections without disturbing them."""

    @abstractmethod
    async def close(self) -> None: ...

    # Transactions.

    @abstractmethod
    async def write(self, work: Work[T], *, lock_wait: float = 2.0, urgent: bool = False) -> T:
        """One durable transaction. An `urgent` one is short, and never queues for a connection."""

    @abstractmethod
    async def read(self, work: Work[T], *, quick: bool = False) -> T:
        """One snapshot. A `quick` one reads a few rows by index."""

    def commits_quickly(self) -> bool:
        """If so, `write` with no `lock_wait` never suspends, and may be called on any thread."""
        return False

    async def autocommit(self, work: Work[T]) -> T:
        """Where `has_autocommit`: from any loop, and each statement is a durable transaction."""
        raise NotImplementedError

    @abstractmethod
    async def settled_until(self) -> float:
        """Every change that is stamped up to this time has been committed, or never will be."""

    @abstractmethod
    async def require_reached_by(
        self, tx: BorrowedTx, read: Callable[[Work[Any]], Awaitable[Any]]
    ) -> None:
        """Refuse a transaction of this product that is on another database, and leave it usable.

        Called on the caller's thread or loop. `read` runs work on a connection of our own.
        """

    def refusal_of_tx_on(self, place: str) -> InvalidInput:
        return InvalidInput(
            f"tx= is a transaction on {place}, but the ledger is at {self.label}; "
            "they must be the same database"
        )

    # Hints between processes. These may be called from any thread.

    def pass_hints_here(self) -> None:  # noqa: B027
        """Send and hear hints on the running loop, which saves each a change of thread."""

    def listen(self, on_hint: Callable[[Hint], None]) -> None:  # noqa: B027
        """Hear other processes' hints, where the database can carry them."""

    def announce(self, hint: Hint) -> None:  # noqa: B027
        """Save other processes the wait for their next poll."""

    # Files on this machine.

    @abstractmethod
    def life_lock_folder(self) -> Path:
        """Where each worker holds a lock on a file for as long as it lives."""

    @abstractmethod
    def mark_file(self, ledger_id: str) -> Path:
        """Where this machine notes how far the ledger has got; see `store.marks`."""

    def copy_file(self, target: Path) -> None:
        """Where there is a `file`: copy all that has been committed. From any thread."""
        raise NotImplementedError

    @abstractmethod
    async def drop_old_copies(self, *, at_any_cost: bool) -> bool:
        """Write the files afresh, without what was deleted or overwritten. Returns whether it did.

        That holds up every writer, so unless `at_any_cost` it is done only where it is quick.
        """

    async def outlast_open_writes(self) -> None:  # noqa: B027
        """Return once every write that has begun by now has ended. With one writer, it has."""

    # The doctor's questions.

    @abstractmethod
    async def assess_durability(self, tx: Tx, tables: Sequence[str]) -> list[Assessment]:
        """Whether a commit to these tables outlasts a power cut. Quick, and never empty."""

    def further_assessments(self) -> dict[str, Work[list[Assessment]]]:
        """By topic: what else a thorough examination asks of this database."""
        return {}


class Driver(ABC):
    """How a driver is found. It imports no database library until that is needed."""

    example_url: ClassVar[str]  # how its URLs begin, for messages
    libraries: ClassVar[tuple[str, ...]]  # whose connections it can borrow, for messages

    @abstractmethod
    def database_at(self, url: str, host: Host) -> Database | None:
        """Not yet connected. None if the URL is for another driver."""

    def file_at(self, url: str) -> Path | None:
        """The `file` of the database at this URL, if the URL is for this driver."""
        return None

    @abstractmethod
    def borrow(self, connection: object, host: Host) -> BorrowedTx | None:
        """None if the connection is not of one of its `libraries`."""


def ledger_url(url: str | None) -> str:
    if not isinstance(url, str | None):
        raise InvalidInput(f"url must be text, such as {DEFAULT_URL!r}, not {type(url).__name__}")
    return url or os.environ.get("SEMEL_URL") or _default_url()


def set_default_url(find: Callable[[], str]) -> None:
    """For a framework that has a database of its own."""
    global _default_url
    _default_url = find


_default_url: Callable[[], str] = lambda: DEFAULT_URL  # noqa: E731
