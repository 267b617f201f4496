"""The two databases, and the troubles that each can have. A trouble blocks while it lasts."""

import contextlib
import random
import resource
import socket
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from tests.fleet.cutting_proxy import CuttingProxy
from torture import cluster
from torture.fleet import Fleet

Trouble = Callable[[float], object]  # takes the seconds that it should last; False if it missed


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
    def __init__(self, servers: cluster.Cluster, proxies: list[CuttingProxy], seed: int) -> None:
        self._servers = servers
        self._proxies = dict(zip((servers.primary, servers.standby), proxies, strict=True))
        self._chance = random.Random(seed)
        self.url = _url_of_both(server.url() for server in self._proxies)
        self.outages: dict[str, Trouble] = {
            "database restarts": self._restart,
            "failovers": servers.fail_over,
        }
        self.cuts: dict[str, Trouble] = {
            "cuts at a commit": self._cut_at_commit,
            "cuts of every connection": lambda _: servers.end_sessions(),
        }
        self.revive = servers.revive

    def url_for(self, place: int) -> str:
        return self.url if place else _url_of_both(proxy.url for proxy in self._proxies.values())

    def _restart(self, seconds: float) -> None:
        self._servers.primary.crash()
        time.sleep(seconds / 2)
        self.revive()

    def _cut_at_commit(self, seconds: float) -> bool:
        """Of the next accept, outcome or claim. Some connections hang before they break."""
        chance, proxy = self._chance, self._proxies[self._servers.primary]
        marker = chance.choice(("job-", "receipt-", socket.gethostname()[:60]))
        hang = chance.choice((0, 0, 0, seconds))
        proxy.sprung = False
        proxy.arm(marker, lose=chance.choice(("commit", "answer")), then=lambda: time.sleep(hang))
        give_up_at = time.monotonic() + seconds + hang
        while not proxy.sprung and time.monotonic() < give_up_at:
            time.sleep(0.02)
        return proxy.sprung

    @contextlib.contextmanager
    def refusing_writes(self, fleet: Fleet) -> Iterator[None]:
        """A stand-in for a full disk: the server turns read-only."""
        self._set_read_only("on")
        try:
            yield
        finally:
            self._set_read_only("off")

    def _set_read_only(self, value: str) -> None:
        server = self._servers.primary
        with (server.folder / "data/postgresql.auto.conf").open("w") as file:
            file.write(f"default_transaction_read_only = {value}\n")
        server.run("pg_ctl", "-D", "data", "reload")

    def wal_bytes(self) -> int:
        total = 0
        for segment in (self._servers.primary.folder / "data/pg_wal").iterdir():
            with contextlib.suppress(FileNotFoundError):
                total += segment.stat().st_size
        return total

    def damage(self) -> list[str]:
        """PostgreSQL's own files are not ours to vouch for."""
        return []


def _url_of_both(urls: Iterable[str]) -> str:
    hosts = ",".join(f"127.0.0.1:{urlsplit(url).port}" for url in urls)
    return f"postgresql://postgres@{hosts}/postgres"


Store = SqliteStore | PostgresStore


@contextlib.contextmanager
def opened(name: str, folder: Path, seed: int) -> Iterator[Store]:
    if name == "sqlite":
        yield SqliteStore(folder)
        return
    with contextlib.ExitStack() as stack:
        servers = stack.enter_context(cluster.started(folder))
        both = (servers.primary, servers.standby)
        proxies = [stack.enter_context(CuttingProxy(server.url())) for server in both]
        yield PostgresStore(servers, proxies, seed)
