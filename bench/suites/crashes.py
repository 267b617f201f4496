"""What SIGKILL does to effects under semel, DBOS, PgQueuer and huey, counted at the target.

All commands are submitted first. One worker runs them 16 at a time, and is killed and started
again each time that another eighth of them has taken effect, five times in all.
"""

import contextlib
import importlib
import itertools
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from bench import report
from bench.crashing import AT_ONCE, Holding, target
from bench.processes import fresh
from tests.support.servers import Postgres, find_program

_PATIENCE_SECONDS = 180
_LOOK_SECONDS = 0.1
_QUIET_SECONDS = 0.5
# Past this a contender is only waiting on a timer, so the next may start.
_TURN_SECONDS = 12
_HEADER = ("", "store", "calls cut", "duplicates", "lost", "left for a person", "recovery, s")


class Contender(NamedTuple):
    name: str
    engine: str
    setting: str = "default"
    store: str = "PostgreSQL"
    recovers: bool = True  # else it does nothing about an interrupted command
    slow: bool = False  # it waits out a long default


_CONTENDERS = (
    Contender("semel", "semel"),
    Contender("semel", "semel", store="SQLite"),
    Contender("semel, with a check", "semel", "check", slow=True),
    Contender("semel, check trusted after 2 s", "semel", "short check"),
    Contender("semel, check trusted after 2 s", "semel", "short check", store="SQLite"),
    Contender("PgQueuer", "pgqueuer", slow=True),
    Contender("PgQueuer, heartbeat_timeout 2 s", "pgqueuer", "short heartbeat"),
    Contender("PgQueuer, heartbeat never stale", "pgqueuer", "at most once", recovers=False),
    Contender("DBOS", "dbos"),
    Contender("DBOS, max_recovery_attempts=0", "dbos", "at most once"),
    Contender("DBOS, step asks the target first", "dbos", "asks first"),
    Contender("huey", "huey", store="SQLite", recovers=False),
)


class _Trial:
    def __init__(self, contender: Contender, url: str, count: int, kills: int) -> None:
        self._contender, self._url, self._count, self._kills = contender, url, count, kills
        self._module = f"bench.crashing.with_{contender.engine}"
        self._cut: list[int] = []
        self._give_up_at = 0.0

    def run(self, turn: threading.Lock) -> list[report.Cell]:
        contender = self._contender
        with contextlib.ExitStack() as stack:
            our_turn = stack.enter_context(contextlib.ExitStack())
            our_turn.enter_context(turn)
            self._give_up_at = time.monotonic() + _PATIENCE_SECONDS
            fresh(f"{self._module}:submit", self._url, self._count)
            watching = importlib.import_module(self._module).watching
            holding = stack.enter_context(watching(self._url, contender.setting))
            seen = stack.enter_context(target.serving())
            killed_at = self._kill_repeatedly(seen)
            with self._worker(seen) as worker:
                held, seconds = self._settle(seen, worker, holding, killed_at, our_turn.close)
        lost = set(range(self._count)) - seen.effects.keys() - held.for_a_person
        duplicates = seen.effects.total() - len(seen.effects)
        counts = len(self._cut), duplicates, len(lost), len(held.for_a_person)
        return [contender.name, contender.store, *counts, seconds if contender.recovers else "none"]

    @contextlib.contextmanager
    def _worker(self, seen: target.Target) -> Iterator[subprocess.Popen]:
        arguments = self._url, str(seen.port), self._contender.setting
        with subprocess.Popen([sys.executable, "-m", self._module, *arguments]) as worker:
            try:
                yield worker
            finally:
                worker.kill()

    def _pause(self, worker: subprocess.Popen, seconds: float) -> None:
        if worker.poll() is not None or time.monotonic() > self._give_up_at:
            raise RuntimeError(f"{self._contender.name} stopped working")
        time.sleep(seconds)

    def _kill_repeatedly(self, seen: target.Target) -> float:
        """Returns the moment of the last kill."""
        chance = random.Random(0)
        for kill in range(1, self._kills + 1):
            with self._worker(seen) as worker:
                # At least one, or a kill could fall before the new worker has begun.
                goal = max(kill * self._count // (self._kills + 3), len(seen.effects) + 1)
                while len(seen.effects) < goal:
                    self._pause(worker, 0.002)
                time.sleep(chance.uniform(0, 0.03))
                self._cut += seen.calls
                killed_at = time.monotonic()
        return killed_at

    def _settle(
        self,
        seen: target.Target,
        worker: subprocess.Popen,
        holding: Callable[[], Holding],
        killed_at: float,
        give_way: Callable[[], object],
    ) -> tuple[Holding, float]:
        """What is held at the end, and when the last command that was cut was dealt with."""
        busy_at = recovering_at = time.monotonic()
        while time.monotonic() < busy_at + _QUIET_SECONDS:
            self._pause(worker, _LOOK_SECONDS)
            held, now = holding(), time.monotonic()
            if held.working or seen.calls:
                busy_at = now
            if not held.working.isdisjoint(self._cut):
                recovering_at = now
            if now > killed_at + _TURN_SECONDS and not seen.calls:
                give_way()
        return held, recovering_at + _LOOK_SECONDS / 2 - killed_at


def run(quick: bool) -> None:
    if not find_program("initdb"):
        print("Skipped: PostgreSQL is not installed.")
        return
    count, kills = (80, 2) if quick else (200, 5)
    report.versions("semel", "dbos", "pgqueuer", "huey")
    print(f"{count} commands, {AT_ONCE} at a time, {kills} kills.", flush=True)
    with Postgres() as server, tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        files = (f"sqlite:///{folder}/{number}.db" for number in itertools.count())
        trials = [
            _Trial(c, next(files) if c.store == "SQLite" else server.new_database(), count, kills)
            for c in _CONTENDERS
            if not (quick and c.slow)
        ]
        turn = threading.Lock()
        with ThreadPoolExecutor(3) as threads:
            rows = list(threads.map(lambda trial: trial.run(turn), trials))
    report.table(_HEADER, rows)
    print(
        "\nLost: it never took effect, and the engine shows nobody that it did not. Recovery: from"
        "\nthe last kill until each command whose call was cut is finished or left for a person."
    )
