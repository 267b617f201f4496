"""Throwaway servers on free loopback ports."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *glob.glob("/usr/lib/postgresql/*/bin")]
    return shutil.which(name, path=os.pathsep.join(folders))


def require_program(name):
    """Its path. Without it the test is skipped, which `conftest` makes a failure in CI."""
    return find_program(name) or pytest.skip(f"{name} is not installed")


def wait_until_listening(port, process, seconds=60):
    give_up_at = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < give_up_at:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args} is not listening on {port}")


# Neither server runs as root.
_AS_USER = {"user": "postgres", "group": "postgres"} if os.getuid() == 0 else {}


def memory_with_room():
    """A folder that is held in memory, or None where the machine has no large one."""
    folder = Path("/dev/shm")
    return folder if folder.is_dir() and shutil.disk_usage(folder).free > 4 * 2**30 else None


def _own_folder(prefix, parent=None):
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    if _AS_USER:
        shutil.chown(folder, **_AS_USER)
    return folder


def _database_name():
    return f"t{uuid.uuid4().hex[:12]}"


class Postgres:
    """A whole cluster with default durability. Use it as a context manager."""

    def __init__(self, *, under=None, **settings):
        self._under = under
        self._programs = Path(require_program("initdb")).resolve().parent
        self._settings = {"max_connections": 300, "unix_socket_directories": "''", **settings}
        self._emptied = []
        self.port = free_port()

    def __enter__(self):
        self.folder = _own_folder("semel-pg-", self._under)
        self._make_data()
        settings = {"port": self.port, "listen_addresses": "'127.0.0.1'", **self._settings}
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())
        self.start()
        return self

    def _make_data(self):
        self.run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N")

    def __exit__(self, *exception):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, program, *args):
        command = [self._programs / program, *args]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **_AS_USER)

    def start(self):
        self.run("pg_ctl", "-D", "data", "-l", "log", "-w", "start")

    def stop(self):
        """As a power cut would: no checkpoint, and recovery at the next start."""
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        if self._emptied:
            return self.url(self._emptied.pop())
        name = _database_name()
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def without_clients(self, url):
        """The database under a new name, which keeps the last test's clients out; or None."""
        old, new = url.rpartition("/")[2], _database_name()
        with contextlib.suppress(psycopg.errors.ObjectInUse, psycopg.errors.InvalidCatalogName):
            self.execute(
                f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{old}';"
                f" ALTER DATABASE {old} RENAME TO {new}; ALTER DATABASE {new} RESET ALL"
            )
            return self.url(new)

    def recycle(self, url):
        """Emptying is quicker than creating."""
        if url := self.without_clients(url):
            name = url.rpartition("/")[2]
            self.execute(
                "DROP SCHEMA public CASCADE; CREATE SCHEMA public;"
                " GRANT USAGE ON SCHEMA public TO PUBLIC",
                name,
            )
            self._emptied.append(name)


class Standby(Postgres):
    """A streaming replica of another cluster."""

    def __init__(self, primary):
        super().__init__(synchronous_standby_names="''")
        self._primary = primary

    def _make_data(self):
        self.run("pg_basebackup", "-D", "data", "-R", "-N", "-cfast", "-d", self._primary.url())

    def promote(self):
        self.run("pg_ctl", "-D", "data", "-w", "promote")


class PgBouncer:
    """In transaction mode, in front of every database of a cluster."""

    def __init__(self, postgres):
        self._program = require_program("pgbouncer")
        self._postgres = postgres
        self.port = free_port()

    def __enter__(self):
        self._folder = _own_folder("semel-pgbouncer-")
        (self._folder / "users").write_text('"postgres" ""\n')
        (self._folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 5\nmax_client_conn = 200\nserver_idle_timeout = 5\n"
        )
        self._process = subprocess.Popen([self._program, "-q", "ini"], cwd=self._folder, **_AS_USER)
        wait_until_listening(self.port, self._process)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def url_for(self, direct_url):
        return direct_url.replace(f":{self._postgres.port}/", f":{self.port}/")
