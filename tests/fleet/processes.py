"""Real worker processes on one ledger, and what can befall them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from semel.store import workers
from tests.fleet.bank import Bank, build
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
WORKER = str(Path(__file__).with_name("bank_worker.py"))


class Fleet:
    def __init__(self, folder, url):
        self.bank = Bank(folder)
        self.url = url
        self._processes = []

    def app(self, **settings):
        return build(self.bank, **{"url": self.url, **settings})

    def launch(self, *, by_command_line=False, elsewhere=False, **settings):
        """A worker that is `elsewhere` keeps its life lock out of sight, as on another machine."""
        settings = {"folder": str(self.bank.folder), "url": self.url, **settings}
        env = {**os.environ, "BANK_WORKER": json.dumps(settings), "PYTHONPATH": str(ROOT)}
        if elsewhere:
            env["TMPDIR"] = str(self.bank.folder)
        command = ["-m", "semel", "worker", WORKER] if by_command_line else [WORKER]
        with (self.bank.folder / "log").open("a") as log:
            process = subprocess.Popen([sys.executable, *command], env=env, stdout=log, stderr=log)
        self._processes.append(process)
        return process

    async def start(self, **settings):
        return await self.opened(self.launch(**settings))

    async def opened(self, process):
        await eventually(
            lambda: process.poll() or ("worker", process.pid) in self.bank.read("opened")
        )
        assert process.poll() is None, self.log()
        return process

    def log(self):
        return (self.bank.folder / "log").read_text()

    def close(self):
        self.bank.open_gate()
        for process in self._processes:
            kill(process)
        if self._processes:
            print(self.log())  # shown if the test has failed


@pytest.fixture
def fleet(tmp_path, url):
    with contextlib.closing(Fleet(tmp_path, url)) as fleet:
        yield fleet


@pytest.fixture
def postgres_fleet(tmp_path, postgres_url):
    with contextlib.closing(Fleet(tmp_path, postgres_url)) as fleet:
        yield fleet


def kill(process):
    process.kill()
    process.wait()


def freeze_now(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


async def freeze(process, app):
    """Between its writes: on SQLite a writer frozen in mid-commit would hold up every other."""

    async def while_we_hold_the_file(session):
        if not frozen:
            freeze_now(process)
            frozen.append(True)

    frozen = []
    await (await app._binding.ready()).ledger.transact(while_we_hold_the_file)


def thaw(process):
    process.send_signal(signal.SIGCONT)


async def heartbeat_of(process, app):
    found = await (await app._binding.ready()).ledger.read(workers.read_all)
    return next((worker for worker in found if f"-{process.pid}-" in worker.id), None)


async def all_succeeded(app, keys):
    """Doubts that a late result will settle are waited out."""

    async def there():
        commands = await app.list(state="succeeded", limit=10_000)
        return commands if {command.key for command in commands} >= set(keys) else None

    await app.drain()
    return await eventually(there)
