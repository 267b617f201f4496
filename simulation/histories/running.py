"""Runs a history in a fork of its own, and shrinks one that fails."""

from __future__ import annotations

import asyncio
import functools
import gc
import logging
import multiprocessing
import os
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from click.testing import CliRunner

import semel
from semel.cli import main as command_line
from simulation.histories.history import History, Step
from simulation.histories.machine import Machine
from simulation.histories.postgres import PostgresLedger, Server, drop_schemas
from simulation.histories.sqlite import SqliteLedger

_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
_LONGEST_SECONDS = 300


@dataclass
class Result:
    seed: int
    steps: list[Step]
    broken: tuple[str, str] | None  # the rule, and how
    trace: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        if self.broken is None:
            return f"seed {self.seed} passes"
        return f'seed {self.seed} breaks "{self.broken[0]}": {self.broken[1]}'


@functools.cache
def _warm_up() -> None:
    """Load once what every fork would otherwise load for itself."""

    async def use(url: str) -> None:
        app = semel.App("warm", url=url)

        @app.action
        async def act(ctx: semel.Context, cents: int) -> str:
            return ""

        async with app:
            await act.once("key").run(1)

    logging.getLogger("semel").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(use(f"sqlite:///{folder}/ledger.db"))
    CliRunner().invoke(command_line, ["--help"])
    gc.freeze()


def _in_fork(seed: int, steps: list[Step], url: str | None, folder: Path, pipe: Connection) -> None:
    gc.disable()  # a dead process must run no finalisers
    tempfile.tempdir, machine = str(folder), Machine(seed)
    if url is None:
        new_ledger = functools.partial(SqliteLedger, folder)
    else:
        new_ledger = functools.partial(PostgresLedger, Server(url, _prefix(os.getpid()), machine))
    history = History(seed, folder, machine, new_ledger)
    history.run(steps)
    pipe.send(Result(seed, steps, history.broken, history.trace, history.counts))
    os._exit(0)


def _prefix(process: int) -> str:
    return f"semel_history_{process}_"


def run(seed: int, steps: list[Step], postgres: str | None = None) -> Result:
    _warm_up()
    forks = multiprocessing.get_context("fork")
    ours, theirs = forks.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="semel-history-", dir=_IN_MEMORY) as folder, ours:
        arguments = seed, steps, postgres, Path(folder).resolve(), theirs
        fork = forks.Process(target=_in_fork, args=arguments)
        fork.start()
        theirs.close()
        try:
            if ours.poll(_LONGEST_SECONDS):
                return ours.recv()
            return Result(seed, steps, ("no internal error", "it hangs"))
        except EOFError:
            return Result(seed, steps, ("no internal error", "its process ended"))
        finally:
            fork.kill()
            fork.join()
            if postgres is not None:
                drop_schemas(postgres, _prefix(fork.pid))


def shrunk(result: Result, postgres: str | None = None) -> Result:
    """Leave out steps for as long as the same rule breaks."""
    assert result.broken is not None
    rule, size = result.broken[0], len(result.steps) // 2
    while size:
        for start in reversed(range(0, len(result.steps), size)):
            tried = run(result.seed, result.steps[:start] + result.steps[start + size :], postgres)
            if tried.broken is not None and tried.broken[0] == rule:
                result = tried
        size //= 2
    return result
