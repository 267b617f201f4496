"""The two databases, and the troubles that each can have. A trouble blocks while it lasts."""

import contextlib
import random
import resource
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import psycopg

from tests.fleet.cutting_proxy import CuttingProxy
from tests.support.servers import Postgres
from torture.fleet import Fleet

Trouble = Callable[[float], object]  # takes the seconds that it should last; False if it missed
_RESTART_SECONDS = 60


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "ledger.db"
        self.url = f"sqlite:///{self._path}"
        self.outages: dict[str, Trouble] = {"locks held by another program": self._hold_lock}
        self.cuts: dict[str, Trouble] = {}

    def url_for(self, place: int) -> str:
        return self.url

    def _connect(self) -> contextlib.closing[sqlite3.Connection]:
        return contextlib.closing(sqlite3.connect(self._path, timeout=10, isolation_level=None))

    def _hold_lock(self, seconds: float) -> bool:
        with contextlib.suppress(sqlite3.OperationalError), self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(seconds)
            return True
        return False

    @contextlib.contextmanager
    def refusing_writes(self, fleet: Fleet) -> Iterator[None]:
        """A stand-in for a full disk: the present workers may write to no file."""
        workers = list(fleet.workers.values())

        def limit(most: int) -> None:
            for worker in workers:
                with contextlib.suppress(ProcessLookupError):
                    if worker.pid and worker in list(fleet.workers.values()):
                        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (most, ceiling))

        usual, ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)
        limit(0)
        try:
            yield
        finally:
            limit(usual)

    def revive(self) -> None:
        """There is no server to start."""

    def wal_bytes(self) -> int:
        with contextlib.suppress(FileNotFoundError):
            return Path(f"{self._path}-wal").stat().st_size
        return 0

    def damage(self) -> list[str]:
        with self._connect() as connection:
            return [
                row[0] for row in connection.execute("PRAGMA integrity_check") if row[0] != "ok"
            ]


class PostgresStore:
    def __init__(self, server: Postgres, proxy: CuttingProxy, seed: int) -> None:
        self._server = server
        self._proxy = proxy
        self._chance = random.Random(seed)
        self.url = server.url()
        self.outages: dict[str, Trouble] = {"database restarts": self._restart}
        self.cuts: dict[str, Trouble] = {
            "cuts at a commit": self._cut_at_commit,
            "cuts of every connection": self._cut_all,
        }

    def url_for(self, place: int) -> str:
        return self._proxy.url if place == 0 else self.url

    def _restart(self, seconds: float) -> None:
        self._server.stop()
        time.sleep(seconds / 2)
        self.revive()

    def _cut_at_commit(self, seconds: float) -> bool:
        """Of the next accept, outcome or claim. Some connections hang before they break."""
        chance, proxy = self._chance, self._proxy
        marker = chance.choice(("job-", "receipt-", socket.gethostname()[:60]))
        hang = chance.choice((0, 0, 0, seconds))
        proxy.sprung = False
        proxy.arm(marker, lose=chance.choice(("commit", "answer")), then=lambda: time.sleep(hang))
        give_up_at = time.monotonic() + seconds + hang
        while not proxy.sprung and time.monotonic() < give_up_at:
            time.sleep(0.02)
        return proxy.sprung

    def _cut_all(self, seconds: float) -> bool:
        with contextlib.suppress(psycopg.OperationalError):  # it is down already
            return bool(
                self._server.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                    " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
                )
            )
        return False

    @contextlib.contextmanager
    def refusing_writes(self, fleet: Fleet) -> Iterator[None]:
        """A stand-in for a full disk: the server turns read-only."""
        self._set_read_only("on")
        try:
            yield
        finally:
            self._set_read_only("off")

    def _set_read_only(self, value: str) -> None:
        with (self._server.folder / "data/postgresql.auto.conf").open("w") as file:
            file.write(f"default_transaction_read_only = {value}\n")
        self._server.run("pg_ctl", "-D", "data", "reload")

    def revive(self) -> None:
        """A server whose disk was full may be down, recovering, or on its way down."""
        give_up_at = time.monotonic() + _RESTART_SECONDS
        while time.monotonic() < give_up_at:
            try:
                self._server.execute("SELECT 1")
                return
            except psycopg.OperationalError:
                with contextlib.suppress(subprocess.CalledProcessError):
                    self._server.start()
                time.sleep(0.05)
        raise TimeoutError("PostgreSQL did not come back")

    def wal_bytes(self) -> int:
        total = 0
        for segment in (self._server.folder / "data/pg_wal").iterdir():
            with contextlib.suppress(FileNotFoundError):
                total += segment.stat().st_size
        return total

    def damage(self) -> list[str]:
        """PostgreSQL's own files are not ours to vouch for."""
        return []


Store = SqliteStore | PostgresStore


@contextlib.contextmanager
def opened(name: str, folder: Path, seed: int) -> Iterator[Store]:
    if name == "sqlite":
        yield SqliteStore(folder)
        return
    with contextlib.ExitStack() as stack:
        # A small log, so that segments are recycled within a soak and crash recovery is short.
        cluster = Postgres(min_wal_size="'32MB'", max_wal_size="'64MB'")
        with mock.patch.object(tempfile, "tempdir", str(folder)):
            server = stack.enter_context(cluster)
        yield PostgresStore(server, stack.enter_context(CuttingProxy(server.url())), seed)
