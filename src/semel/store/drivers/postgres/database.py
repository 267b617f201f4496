"""The ledger in PostgreSQL, whose row locks and clock coordinate any number of machines."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import asyncpg

from semel.core.errors import InvalidInput
from semel.loops import call_on
from semel.store.database import (
    POLICY_VERSION,
    SETTLE_SECONDS,
    SHORT_TRANSACTION_SECONDS,
    Assessment,
    Batch,
    Blocked,
    BorrowedTx,
    Database,
    Hint,
    Row,
    StoreDown,
    T,
    Tx,
    Work,
)
from semel.store.drivers.postgres import health
from semel.store.drivers.postgres.borrowed import Place, place_of
from semel.store.drivers.postgres.dialect import (
    CLOCK,
    DECLARE_OPEN,
    STILL_OPEN,
    PostgresDialect,
    postgres_statement,
    rows_written,
)
from semel.store.drivers.postgres.hints import Hints
from semel.store.drivers.postgres.url import PostgresUrl

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

OLDEST_POSTGRES = 12
_SHARED_CONNECTIONS = 6
# asyncio allocates 256 KiB for every read and then shrinks it, which slowly fragments the heap.
_READ_BYTES = 16 * 1024
_LONG_TRANSACTION_SECONDS = 3_600.0

# Settings are local to each transaction, the only kind that survives PgBouncer. Plans are cached
# while tables are still small, so the planner is held to the indexes that stay right later.
_BY_INDEX = (
    "SET LOCAL jit=off; SET LOCAL enable_seqscan=off; SET LOCAL enable_bitmapscan=off;"
    "SET LOCAL enable_hashjoin=off; SET LOCAL enable_mergejoin=off;"
)
# Other reads choose their own plans, for which the values matter. From a statement's sixth run,
# PostgreSQL might otherwise plan without them, and read the whole table for a narrow range.
_BY_VALUES = "SET LOCAL jit=off; SET LOCAL plan_cache_mode=force_custom_plan;"
# The idle timeout frees the row locks of a frozen worker. Commits are made synchronous, unless the
# server is already set to the stronger `remote_apply`.
_BEGIN_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; {_BY_INDEX}"
    "SET LOCAL client_min_messages=warning;"
    "SET LOCAL lock_timeout={lock_ms}; SET LOCAL idle_in_transaction_session_timeout={idle_ms};"
    "SELECT set_config('synchronous_commit', 'on', true)"
    " WHERE current_setting('synchronous_commit') NOT IN ('on', 'remote_apply');"
)
_HAS_STANDBY = "SELECT WHERE current_setting('synchronous_standby_names') <> ''"
# A commit that wrote nothing does not wait for the standby, yet it may have read a commit that the
# standby lacks. Locking a row is a write, and the wait for it covers every earlier commit.
_COMMIT_WITH_STANDBY = (
    "SELECT FROM semel_meta WHERE txid_current_if_assigned() IS NULL FOR KEY SHARE; COMMIT"
)
_OPEN_SINCE = (
    f"SELECT {CLOCK}, min(objid::int8) FROM pg_locks"
    f" WHERE locktype = 'advisory' AND classid = {STILL_OPEN} AND objsubid = 1"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
# A connection that is ours alone can hold the same settings for its whole life.
_AUTOCOMMIT_SETTINGS = (
    f"{_BY_INDEX.replace(' LOCAL', '')} SET lock_timeout=100;"
    "SET plan_cache_mode=force_generic_plan; SET client_min_messages=warning;"
    "SET default_transaction_isolation='read committed';"
    "SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')"
    " WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)"
)
_OUR_TABLES = (
    "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relname LIKE 'semel\\_%'"
    " AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'semel_meta'::regclass)"
)
# Every write begins by reading this table, and keeps a lock on it until it ends.
_OPEN_WRITES = (
    "SELECT virtualtransaction FROM pg_locks WHERE relation = 'semel_meta'::regclass"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
_STAMP = f"SELECT {CLOCK}, {POLICY_VERSION} FROM semel_meta"

_BLOCKED = {"55P03", "40P01", "40001"}
_DOWN_CLASSES = {"08", "53", "57", "58"}
_DOWN = {"25P03", "25006"}  # idle in a transaction for too long; a read-only standby
_LASTING = {"28000", "28P01", "3D000", "3F000", "42501"}  # who we are, or what we asked for
_BAD_SETTING = {"42704", "42602", "22023", "55P02"}
_BROKEN = (OSError, TimeoutError, asyncpg.InterfaceError, asyncpg.InternalClientError)


def _cause(error: BaseException) -> str:
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return "not the kind of server that is wanted"
    if isinstance(error, asyncpg.InternalClientError) and "switch to state" in str(error):
        return "the server ended the connection"  # while it was idle, which upsets asyncpg
    return str(error).partition("\n")[0] or "no answer in time"


def _lock_number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"semel/{name}".encode()).digest()[:8], signed=True)


class _Connection(Connection):
    """Hears when the server gives up waiting for a synchronous standby.

    The commit then counts as a success, with no more than a warning, although a failover loses it.
    """

    unreplicated = False
    _transport: Any

    @property
    def transport(self) -> Any:
        """asyncpg has no public way to its socket, whose options the URL may set."""
        return self._transport

    def hear(self, _: object, message: Any) -> None:
        self.unreplicated |= message.server_source_function == "SyncRepWaitForLSN"


def _require_replicated(connection: Connection) -> None:
    # Not `isinstance`: asyncpg says yes for any connection, and a caller's own may come here.
    if type(connection) is _Connection and connection.unreplicated:
        connection.terminate()
        raise StoreDown("the wait for its synchronous standby was cancelled", unsure=True)


class PostgresTx(PostgresDialect):
    clock_sql = CLOCK

    def __init__(self, connection: Connection, *, has_standby: bool = False) -> None:
        self._connection = connection
        self.has_standby = has_standby

    async def rows(self, sql: str, *params: Any, batch: Batch | None = None) -> Sequence[Row]:
        if batch is not None and not batch.rows:
            return []
        statement, values = postgres_statement(sql, params, batch)
        found = await self._connection.fetch(statement, *values)
        _require_replicated(self._connection)  # an autocommit statement is its own commit
        return cast(list[Row], found)

    async def run(self, sql: str, *params: Any, batch: Batch | None = None) -> int:
        if batch is not None and not batch.rows:
            return 0
        statement, values = postgres_statement(sql, params, batch)
        status = await self._connection.execute(statement, *values)
        _require_replicated(self._connection)
        return rows_written(status)

    async def lock(self, names: Iterable[str]) -> None:
        numbers = sorted({_lock_number(name) for name in names})
        await self.rows("SELECT pg_advisory_xact_lock(n) FROM unnest(?::int8[]) AS n", numbers)

    async def is_pooled(self) -> bool:
        """A pooler makes up the process id that it greets its clients with."""
        greeted_as = self._connection.get_server_pid()
        return bool(await self.value("SELECT pg_backend_pid()") != greeted_as)

    async def stamp(self) -> tuple[float, int]:
        now, policy = (await self.rows(_STAMP))[0]
        return now, policy


class PostgresDatabase(Database):
    product = "PostgreSQL"
    has_one_writer = False
    uses_host_clock = False

    def __init__(self, url: str) -> None:
        self._url = PostgresUrl(url)
        self.label = self._url.label
        self.pooled: bool | None = None  # whether a pooler such as PgBouncer stands in between
        self._last_server = ""
        # Plain lists in place of asyncpg's pool. Measured under `autocommit`, that pool adds 10 to
        # 20% to the CPU time of a warm `run()`, as it starts a task for each release. It also drops
        # a released connection's log listeners, and `_Connection.hear` must not miss a message.
        self._idle: list[Connection] = []
        self._idle_autocommit: dict[asyncio.AbstractEventLoop, list[Connection]] = {}
        self._shared = asyncio.Semaphore(_SHARED_CONNECTIONS)
        self._sockets: set[Any] = set()
        self._place: Place | None = None  # as last read
        self._closed = False
        self._hints = Hints(self._new_connection)

    async def _find_server(self) -> Connection:
        """Each host has its own time to answer, so that one that is away hides no other."""
        faults: list[Exception] = []
        for server in sorted(self._url.servers, key=lambda server: server != self._last_server):
            try:
                connection: Connection = await asyncpg.connect(
                    server,
                    timeout=cast(float, self._url.connect_seconds),
                    connection_class=_Connection,
                    statement_cache_size=256 if self.pooled is False else 0,
                    max_cached_statement_lifetime=0,
                )
            except (asyncpg.PostgresError, *_BROKEN) as error:
                code = getattr(error, "sqlstate", None)
                if code in _BAD_SETTING:
                    raise InvalidInput(
                        f"the URL of {self.label} has an option that the server refuses: "
                        + str(error).partition("\n")[0]
                    ) from None
                if isinstance(error, ValueError) or code in _LASTING or len(self._url.servers) == 1:
                    raise
                faults.append(error)
            else:
                self._last_server = server
                return connection
        causes = "; ".join(_cause(fault) for fault in faults)
        raise ConnectionError(f"none of its hosts is a primary that answers ({causes})")

    async def _new_connection(self) -> Connection:
        connection = await self._find_server()
        transport = cast(_Connection, connection).transport
        try:
            if (version := connection.get_server_version().major) < OLDEST_POSTGRES:
                raise InvalidInput(
                    f"semel needs PostgreSQL {OLDEST_POSTGRES} or later, "
                    f"and {self.label} is on {version}"
                )
            self._url.configure(transport.get_extra_info("socket"))
        except InvalidInput:
            connection.terminate()
            raise
        connection.add_log_listener(cast(_Connection, connection).hear)
        self._sockets -= {socket for socket in self._sockets.copy() if socket.fileno() < 0}
        self._sockets.add(transport.get_extra_info("socket"))
        if hasattr(transport, "max_size"):  # asyncio's own, not uvloop's
            transport.max_size = _READ_BYTES
        return connection

    def drop_inherited(self) -> None:
        # Each socket is replaced by /dev/null. Closing it would free its number for a new file,
        # which the inherited connection object would later write to or close.
        with open(os.devnull, "rb") as nothing:
            for socket in self._sockets:
                if socket.fileno() >= 0:
                    os.dup2(nothing.fileno(), socket.fileno(), inheritable=False)

    async def connect(self, *, create: bool) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            self.pooled = await self.read(lambda tx: cast(PostgresTx, tx).is_pooled())
        except InvalidInput:
            raise
        except ValueError:
            raise InvalidInput(f"the URL of {self.label} has a malformed part or option") from None
        self.has_autocommit = self.hears_hints = not self.pooled
        self._drop_idle()

    async def autocommit(self, work: Work[T]) -> T:
        connection: Connection | None = None
        idle = self._idle_autocommit.setdefault(asyncio.get_running_loop(), [])
        try:
            async with asyncio.timeout(SHORT_TRANSACTION_SECONDS):
                connection = idle.pop() if idle else await self._new_autocommit_connection()
                result = await work(PostgresTx(connection, has_standby=self.has_standby))
        except (asyncpg.PostgresError, *_BROKEN) as error:
            if isinstance(error, ValueError) or not (known := self._classified(error, False)):
                raise
            if isinstance(known, StoreDown):
                known.unsure = connection is not None
            raise known from error
        else:
            if not self._closed:
                idle.append(connection)
                connection = None
            return result
        finally:
            if connection is not None:
                connection.terminate()

    async def _new_autocommit_connection(self) -> Connection:
        connection = await self._new_connection()
        try:
            await connection.execute(_AUTOCOMMIT_SETTINGS)
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def write(self, work: Work[T], *, lock_wait: float = 2.0, urgent: bool = False) -> T:
        begin = _BEGIN_WRITE.format(
            lock_ms=max(1, round(lock_wait * 1000)), idle_ms=5_000 if urgent else 60_000
        )
        if urgent:
            return await self._transaction(begin, work, SHORT_TRANSACTION_SECONDS, writes=True)
        begin += f"SELECT {DECLARE_OPEN};"
        async with self._shared:
            return await self._transaction(begin, work, _LONG_TRANSACTION_SECONDS, writes=True)

    async def settled_until(self) -> float:
        now, open_since = (await self.read(lambda tx: tx.rows(_OPEN_SINCE), quick=True))[0]
        return float(min(now - SETTLE_SECONDS, (open_since or now) - 1))

    async def read(self, work: Work[T], *, quick: bool = False) -> T:
        begin = _BEGIN_READ + (_BY_INDEX if quick else _BY_VALUES)
        limit = SHORT_TRANSACTION_SECONDS if quick else _LONG_TRANSACTION_SECONDS
        async with self._shared:
            return await self._transaction(begin, work, limit, writes=False)

    async def _transaction(self, begin: str, work: Work[T], limit: float, *, writes: bool) -> T:
        connection: Connection | None = None
        committing = False
        try:
            async with asyncio.timeout(limit):
                connection = self._idle.pop() if self._idle else await self._new_connection()
                has_standby = await connection.execute(begin + _HAS_STANDBY) == "SELECT 1"
                self.has_standby = has_standby
                try:
                    result = await work(PostgresTx(connection))
                except Exception:
                    if not connection.is_closed():
                        await connection.execute("ROLLBACK")
                    raise
                committing = writes
                await connection.execute(
                    _COMMIT_WITH_STANDBY if writes and has_standby else "COMMIT"
                )
                _require_replicated(connection)
                return result
        except (asyncpg.PostgresError, *_BROKEN) as error:
            if isinstance(error, ValueError) or not (known := self._classified(error, committing)):
                raise
            if connection is not None and isinstance(known, StoreDown):
                connection.terminate()
            raise known from error
        finally:
            self._give_back(connection)

    def _classified(self, error: BaseException, committing: bool) -> Exception | None:
        code = getattr(error, "sqlstate", None) or ""
        if code in _BLOCKED:
            return Blocked(str(error))
        if code and not (code in _DOWN | _LASTING or code[:2] in _DOWN_CLASSES or committing):
            return None
        self._drop_idle()  # they are likely to be dead too
        return StoreDown(_cause(error), unsure=committing, lasting=code in _LASTING)

    def _give_back(self, connection: Connection | None) -> None:
        if connection is None or connection.is_closed():
            return
        # A cancelled task may leave a statement in flight, which spoils the connection.
        task = asyncio.current_task()
        if self._closed or connection.is_in_transaction() or (task and task.cancelling()):
            connection.terminate()
        else:
            self._idle.append(connection)

    def _drop_idle(self) -> None:
        for loop, idle in [(self._loop, self._idle), *self._idle_autocommit.copy().items()]:
            call_on(loop, _terminate, idle)

    async def require_reached_by(
        self, tx: BorrowedTx, read: Callable[[Work[Any]], Awaitable[Any]]
    ) -> None:
        if (theirs := await place_of(tx)) == self._place:
            return
        ours = self._place = await read(place_of)
        if theirs.server_started != ours.server_started:
            raise self.refusal_of_tx_on("another PostgreSQL server")
        if theirs.database != ours.database:
            raise self.refusal_of_tx_on(f"the database {theirs.database!r}")
        if theirs.table != ours.table:
            raise InvalidInput(
                "the search_path of tx= does not lead to the tables of the ledger at "
                f"{self.label}; add their schema to it"
            )

    async def assess_durability(self, tx: Tx, tables: Sequence[str]) -> list[Assessment]:
        return await health.durability(tx, tables)

    def further_assessments(self) -> dict[str, Work[list[Assessment]]]:
        return {"replicas": health.replicas, "vacuum": health.vacuum}

    async def drop_old_copies(self, *, at_any_cost: bool) -> bool:
        if not at_any_cost:  # its locks would stop every machine
            return False
        connection = await self._new_connection()
        try:
            for (table,) in await connection.fetch(_OUR_TABLES):
                await connection.execute(f"VACUUM (FULL, ANALYZE) {table}")
        finally:
            connection.terminate()
        return True

    async def outlast_open_writes(self) -> None:
        async def open_writes(among: list[str] | None) -> list[str]:
            found = await self.read(lambda tx: tx.rows(_OPEN_WRITES), quick=True)
            return [id for (id,) in found if among is None or id in among]

        earlier = await open_writes(None)
        while earlier := await open_writes(earlier):
            await asyncio.sleep(0.05)

    def life_lock_folder(self) -> Path:
        user = os.getuid() if hasattr(os, "getuid") else 0
        return Path(tempfile.gettempdir(), f"semel-workers-{user}")

    def mark_file(self, ledger_id: str) -> Path:
        # A copy of the ledger at another address has the same id, and is no restore of this one.
        name = hashlib.sha256(f"{self.label} {ledger_id}".encode()).hexdigest()[:32]
        return self.life_lock_folder() / f"{name}.mark"

    def pass_hints_here(self) -> None:
        self._hints.live_here()

    def listen(self, on_hint: Callable[[Hint], None]) -> None:
        if self.hears_hints:
            self._hints.listen(on_hint)

    def announce(self, hint: Hint) -> None:
        self._hints.announce(hint)

    async def close(self) -> None:
        self._closed = True
        await self._hints.close()
        self._idle += self._idle_autocommit.pop(asyncio.get_running_loop(), [])
        for loop, idle in self._idle_autocommit.copy().items():
            call_on(loop, _terminate, idle)
        while self._idle:
            with contextlib.suppress(asyncpg.PostgresError, *_BROKEN):
                await self._idle.pop().close(timeout=1.0)


def _terminate(connections: list[Connection]) -> None:
    while connections:
        connections.pop().terminate()
