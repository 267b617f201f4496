"""A PostgreSQL primary and its synchronous standby, which change roles at each failover."""

import contextlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psycopg

from tests.support.servers import Postgres

_RESTART_SECONDS = 60
_SETTINGS = {
    # A small log, so that segments are recycled within a soak and crash recovery is short.
    "min_wal_size": "'32MB'",
    "max_wal_size": "'64MB'",
    "wal_keep_size": "'32MB'",
    # Both servers have it, so a promoted one answers no commit until it has a standby of its own.
    "synchronous_standby_names": "'walreceiver'",
    "wal_retrieve_retry_interval": "'100ms'",
    "hot_standby": "on",
}


class _Server(Postgres):
    def __init__(self, primary: "_Server | None" = None) -> None:
        super().__init__(**_SETTINGS)
        self._primary = primary

    def _make_data(self) -> None:
        if self._primary is None:
            super()._make_data()
        else:
            self.copy(self._primary)

    def copy(self, primary: "_Server") -> None:
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        options = ("-R", "-N", "-cfast", "--no-manifest")
        self.run("pg_basebackup", "-D", "data", *options, "-d", primary.url())
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.write(f"port = {self.port}\n")

    def crash(self) -> None:
        with contextlib.suppress(subprocess.CalledProcessError):  # it is down already
            self.stop()

    def revive(self) -> None:
        """A server whose disk was full may be down, recovering, or on its way down."""
        give_up_at = time.monotonic() + _RESTART_SECONDS
        while time.monotonic() < give_up_at:
            try:
                self.execute("SELECT 1")
                return
            except psycopg.OperationalError:
                with contextlib.suppress(subprocess.CalledProcessError):
                    self.start()
                time.sleep(0.05)
        raise TimeoutError("PostgreSQL did not come back")


class Cluster:
    def __init__(self, primary: _Server, standby: _Server) -> None:
        self.primary, self.standby = primary, standby

    def end_sessions(self) -> bool:
        """Whether there were any. A commit that was waiting for the standby then shows."""
        with contextlib.suppress(psycopg.OperationalError):  # it is down already
            return bool(
                self.primary.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                    " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
                )
            )
        return False

    def fail_over(self, seconds: float) -> None:
        """At its worst: the standby is away first, so the primary shows commits that are lost."""
        old, new = self.primary, self.standby
        new.crash()
        time.sleep(seconds / 4)
        self.end_sessions()
        time.sleep(seconds / 4)
        old.crash()
        new.revive()
        new.run("pg_ctl", "-D", "data", "-w", "promote")
        self.primary, self.standby = new, old
        old.copy(new)
        old.revive()

    def revive(self) -> None:
        self.primary.revive()
        self.standby.revive()


@contextlib.contextmanager
def started(folder: Path) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        with mock.patch.object(tempfile, "tempdir", str(folder)):
            primary = stack.enter_context(_Server())
            standby = stack.enter_context(_Server(primary))
        yield Cluster(primary, standby)
