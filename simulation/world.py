"""One seed from start to end: a storm of faults, then calm, in which everything must settle."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import logging
import random
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from simulation.auditor import Auditor
from simulation.control_auditor import ControlAuditor
from simulation.controls import short_period
from simulation.disk import Database, FileLock
from simulation.faults import Crash, Faults
from simulation.judge import Judge
from simulation.ledger_file import NewFile, file_for
from simulation.node import Node
from simulation.operator import Operator
from simulation.people import People
from simulation.plan_auditor import PlanAuditor
from simulation.process import Process, block_on
from simulation.scenario import Scenario
from simulation.schedule_auditor import ScheduleAuditor
from simulation.scheduler import Scheduler, Thread
from simulation.target import Target
from simulation.truth import Story
from simulation.undo_auditor import UndoAuditor
from simulation.wait_auditor import WaitAuditor
from simulation.witness import Witness

_CALM_SECONDS = 120.0  # the time that everything has to settle in
_LOOK_SECONDS = 0.15


@dataclass
class Result:
    seed: int
    crash: Crash | None
    rule: str | None  # the one that was broken
    failure: str | None
    trace: list[str]
    counts: Counter[str]
    faults: Counter[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(self.trace).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        if self.rule is None:
            return f"seed {self.seed} passes (trace {self.digest})"
        crash = f" --crash {self.crash}" if self.crash else ""
        return (
            f'seed {self.seed} breaks "{self.rule}": {self.failure}\n'
            f"  replay it: scripts/simulate --seed {self.seed}{crash}"
        )


def simulate(seed: int, crash: Crash | None = None) -> Result:
    with file_for(seed) as file:
        world = World(seed, file, crash)
        with _installed(world):
            try:
                world.run()
            finally:
                world.dispose()
    return Result(seed, crash, *world.failure, world.trace, world.counts, world.faults.struck)


def with_a_crash_at_every_write(seed: int) -> Iterator[Result]:
    yield (undisturbed := simulate(seed))
    for write in range(1, undisturbed.counts["writes"] + 1):
        for side in ("before", "after"):
            yield simulate(seed, Crash(write, side))


@contextlib.contextmanager
def _installed(world: World) -> Iterator[None]:
    """All that `Host` does not reach: where connections come from, and how a thread blocks."""

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if "could not be recorded" not in record.getMessage():  # true, if it left in an outage
                error = record.exc_info[1] if record.exc_info else None
                world.fail("no internal error", record.getMessage(), error)

    def wait_for_the_file(seconds: float) -> Awaitable[None]:
        return asyncio.sleep(seconds + world.file_lock.vain_seconds())

    log = logging.getLogger("semel")
    with contextlib.ExitStack() as stack:
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR)
        stack.enter_context(mock.patch.multiple(log, handlers=[Listener()], propagate=False))
        stack.enter_context(
            mock.patch("semel.store.ledger.database_at", lambda url, host: Database(world, host))
        )
        waiting = SimpleNamespace(Semaphore=asyncio.Semaphore, sleep=wait_for_the_file)
        stack.enter_context(mock.patch("semel.store.drivers.sqlite.database.asyncio", waiting))
        for module in ("binding", "calls", "context", "undoing", "workflow"):
            stack.enter_context(mock.patch(f"semel.runtime.{module}.block_on", block_on))
        for module in ("core.charges", "store.spending"):
            stack.enter_context(mock.patch(f"semel.{module}.period_at", short_period))
        # Or an app read after its close would be closed at our exit, on a loop that runs no more.
        stack.enter_context(mock.patch("semel.runtime.binding._lazy", set()))
        yield


class World:
    def __init__(self, seed: int, file: NewFile, crash: Crash | None) -> None:
        self.file, self.path = file, file.path
        self.chance = random.Random(seed)
        self.scenario = Scenario(self.chance)
        self.scheduler = Scheduler(self.chance)
        self.trace: list[str] = []
        self.counts: Counter[str] = Counter()
        self.failure: tuple[str | None, str | None] = (None, None)
        self.stories: dict[tuple[str, str], Story] = {}
        self.processes: dict[str, Process] = {}
        self.nodes: list[Node] = []  # those that are alive
        self.life_locks: dict[Path, Process] = {}
        self.file_lock = FileLock(self.scheduler)
        self.faults = Faults(self, crash)
        self.target = Target(self)
        self.witness = Witness(self)
        self.judge = Judge(self)
        self.auditor = Auditor(self)
        self.plan_auditor = PlanAuditor(self)
        self.control_auditor = ControlAuditor(self)
        self.undo_auditor = UndoAuditor(self)
        self.wait_auditor = WaitAuditor(self)
        self.schedule_auditor = ScheduleAuditor(self)
        self.people = People(self)
        self.operator = Operator(self)
        self._every_node: list[Node] = []
        self._repeated = False

    @property
    def thread(self) -> Thread:
        assert self.scheduler.current is not None
        return self.scheduler.current

    def story(self, action: str, key: str) -> Story:
        if (action, key) not in self.stories:
            self.stories[action, key] = Story(action, key)
        return self.stories[action, key]

    def note(self, text: str, where: Process | None = None) -> None:
        if not self.scheduler.stopped:
            text = text.replace(str(self.path), "the ledger")
            self.trace.append(f"{self.scheduler.now:10.6f} {where.name if where else '':4} {text}")

    def fail(self, rule: str, text: str, error: BaseException | None = None) -> None:
        """It does not raise, as the code under test would catch that."""
        if not self.scheduler.stopped:
            self.note(f"BROKEN: {rule}: {text}")
            if error is not None:
                text += "\n" + "".join(traceback.format_exception(error)).rstrip()
            self.failure = rule, text
            self.scheduler.stopped = True

    def check(self, checks: Callable[..., object], *args: object) -> None:
        """For those that run inside semel, which would take their error for one of its own."""
        try:
            checks(*args)
        except Exception as error:
            self.fail("no internal error", "in the simulator's checks", error)

    # Processes.

    def open_node(self) -> Node | None:
        candidates = [node for node in self.nodes if node.is_open]
        return self.chance.choice(candidates) if candidates else None

    def _start_node(self, works: bool) -> None:
        name = f"{'w' if works else 'c'}{len(self.processes) + 1}"
        self.processes[name] = process = Process(self, name)
        self.nodes.append(node := Node(self, process, works=works))
        self._every_node.append(node)

    def on_death(self, process: Process) -> None:
        self.note("is dead", process)
        (node,) = [node for node in self.nodes if node.process is process]
        self.nodes.remove(node)
        for callback in node.on_death:
            callback()
        pause = self.chance.uniform(0, self.chance.choice((0.05, 0.3, 1.5)))
        self.scheduler.after(pause, lambda: self._start_node(node.works))

    # The course of a run.

    def run(self) -> None:
        for kind in self.scenario.kinds.values():
            self.note(str(kind))
        self.note(f"limits: {self.scenario.controls.limits}, cap: {self.scenario.controls.cap}")
        self.note(f"plan: {self.scenario.plan}")
        self.note(f"schedule: {self.scenario.schedule}")
        self.note(f"itinerary: {self.scenario.itinerary}")
        for works in [True] * self.scenario.workers + [False] * self.chance.randint(0, 1):
            self._start_node(works)
        self.people.arrive()
        self.operator.meddle()
        self.schedule_auditor.arrive()
        self.wait_auditor.arrive()
        self.scheduler.at(self.scenario.storm_seconds, self._calm_down)
        self.scheduler.run()
        self.counts.update(
            commands=len(self.witness.rows),
            writes=self.faults.writes,
            processes=len(self.processes),
            seconds=round(self.scheduler.now),
        )

    def _calm_down(self) -> None:
        self.faults.storm = False
        self.note("the faults stop")
        self._look_for_the_end()

    def _look_for_the_end(self) -> None:
        left = [*self.auditor.unsettled(), *self.plan_auditor.unsettled()]
        left += [*self.schedule_auditor.unsettled(), *self.wait_auditor.unsettled()]
        left += [f"the caller of {name} has no answer" for name in self.people.waiting]
        if left and self.scheduler.now > self.scenario.storm_seconds + _CALM_SECONDS:
            self.fail("everything settles", "; ".join(left[:5]))
        elif left:
            self.operator.tidy_up()
            self.schedule_auditor.tidy_up()
            self.wait_auditor.tidy_up()
        elif not self._repeated:
            self._repeated = True
            self.people.repeat_every_key()
        else:
            self.witness.close()
            self.auditor.close()
            self.plan_auditor.close()
            self.control_auditor.close()
            self.undo_auditor.close()
            self.note("all is settled")
            self.scheduler.stopped = True
        self.scheduler.after(_LOOK_SECONDS, self._look_for_the_end)

    def dispose(self) -> None:
        """Unwind every thread and task now, so that none of them runs in a later seed."""
        self.scheduler.stopped, self.faults.storm = True, False
        processes = list(self.processes.values())
        for process in processes:
            process.alive = False
            for database in process.databases:
                database.drop()
        for process in processes:
            for thread in process.threads:
                thread.unwind()
        while loops := [loop for process in processes for loop in process.loops if loop.busy]:
            for loop in loops:
                for task in loop.tasks:
                    task.cancel()
                loop.run_ready()
