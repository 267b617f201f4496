"""Keeps a worker in each of a few places, as a supervisor would."""

import asyncio
import contextlib
import os
import signal
import tempfile
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

from torture import processes, worker
from torture.activity import PLACES, Activity

# Its workers each get a machine of their own, so on PostgreSQL only a lease tells of their death.
_REMOTE_PLACE = PLACES - 1
_EXPECTED_EXITS = (0, -signal.SIGKILL, -signal.SIGTERM)
_LOOK_SECONDS = 0.02


class Fleet:
    def __init__(self, folder: Path, url_for: Callable[[int], str], flaws: frozenset[str]) -> None:
        # Counted from exits, as a worker can be signalled twice.
        self.killed = 0  # in the middle of an effect
        self.killed_otherwise = 0
        self.activity = Activity(folder)
        self.crashes: list[str] = []
        self.workers: dict[int, BaseProcess] = {}
        self._folder = folder
        self._url_for = url_for
        self._flaws = flaws
        (folder / "machines").mkdir()

    async def supervise(self) -> None:
        while True:
            self.fill_places()
            await asyncio.sleep(_LOOK_SECONDS)

    def fill_places(self) -> None:
        for place in range(PLACES):
            if gone := self.workers.get(place):
                if gone.is_alive():
                    continue
                was_acting = self.activity.is_acting(place)
                self.activity.vacate(place)
                self.killed += gone.exitcode == -signal.SIGKILL and was_acting
                self.killed_otherwise += gone.exitcode == -signal.SIGKILL and not was_acting
                if gone.exitcode not in _EXPECTED_EXITS:
                    self.crashes.append(f"worker {gone.pid} exited with {gone.exitcode}")
            machine = self._folder / "machines"
            if place == _REMOTE_PLACE:
                machine = Path(tempfile.mkdtemp(dir=machine))
            url = self._url_for(place)
            self.workers[place] = processes.start(
                worker.main, self._folder, place, url, machine, self._flaws
            )

    def close(self) -> None:
        for process in self.workers.values():
            processes.end(process)


def send(process: BaseProcess, number: signal.Signals) -> bool:
    """Whether it was there to be signalled."""
    if process.pid is not None and process.is_alive():
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)
            return True
    return False
