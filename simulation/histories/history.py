"""One history: its steps in turn, and then calm, in which all work must end."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import traceback
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from random import Random
from typing import Any

from click.testing import CliRunner

import semel
from semel.cli import main as command_line
from simulation.histories import agents, decisions, statements, upkeep, waits, workload
from simulation.histories.machine import Machine, Process
from simulation.histories.model import FINISHED, Commands, Model
from simulation.histories.program import Program, Release
from simulation.histories.target import Args, Target
from simulation.histories.undoing import UNDOING, Undoing

STEPS = workload.STEPS | decisions.STEPS | statements.STEPS | upkeep.STEPS | waits.STEPS
STEPS |= agents.STEPS
_CALM_SECONDS = 400.0

Step = tuple[int, str]  # its number, which seeds its choices, and its kind


def steps_of(seed: int) -> list[Step]:
    """Each seed leaves out some kinds of step and favours others, to go deeper into those."""
    chance = Random(f"{seed}/steps")
    # Half of them bring little work, and decide about the same few workflows again and again.
    narrow = chance.random() < 0.5
    odds = dict.fromkeys(STEPS, 0.2 if narrow else 0.6) | {"wait": 1.0}
    odds |= dict.fromkeys(decisions.STEPS, 0.9) if narrow else {"submit": 1.0}
    kinds = [kind for kind in STEPS if chance.random() < odds[kind]]
    weights = [STEPS[kind][1] * chance.choice((1, 1, 1, 3)) for kind in kinds]
    opening = ["submit a workflow", "submit a workflow" if narrow else "submit"]
    opening += ["submit shared"] * ("submit shared" in kinds)
    opening += ["back up"] * any(kind.startswith("restore") for kind in kinds)
    return list(enumerate(opening + chance.choices(kinds, weights, k=chance.randint(15, 50))))


class History:
    def __init__(
        self, seed: int, folder: Path, machine: Machine, new_ledger: Callable[[str], Any]
    ) -> None:
        self.seed = seed
        self.folder = folder
        self.machine = machine
        self.trace: list[str] = []
        self.counts: Counter[str] = Counter()
        self.broken: tuple[str, str] | None = None
        self.kinds: set[str] = set()  # of its steps
        self.calm = False
        self.may_crash = False
        self.model = Model(self)
        self.target = Target(self)
        self.undoing = Undoing(self)
        self.waits = waits.Waits(self)
        self.release = Release()
        self.undelivered: list[tuple[str, Args]] = []
        self.serials = itertools.count(1)
        self.new_ledger = lambda: new_ledger(f"ledger{next(self.serials)}")
        self.ledger = self.new_ledger()
        self.spare: Any = None  # a second ledger, which holds an earlier export
        self.backup: upkeep.Backup | None = None
        self.last_args: dict[str, dict[str, Any]] = {}  # by id, from before any pruning
        self.erased: set[str] = set()  # ids
        self.begin_a_chat()
        self.process = Process(self.machine)
        self.process.alive = False
        self._deciding = False
        self._states: dict[str, str] = {}

    def begin_a_chat(self) -> None:
        self.chat = agents.Chat(f"chat-{next(self.serials)}")

    def say(self, text: str) -> None:
        self.trace.append(f"{self.machine.now:7.2f} {text}")

    def fail(self, rule: str, text: str) -> None:
        if self.broken is None:
            self.broken = rule, text
            self.say(f"BROKEN: {text}")
        self.machine.scheduler.stopped = True

    def run(self, steps: list[Step]) -> None:
        history, self.kinds = self, {kind for _, kind in steps}

        class Listener(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                if record.exc_info:
                    history._fail_by(record.exc_info[1])

        log = logging.getLogger("semel")
        log.handlers, log.propagate = [Listener(logging.ERROR)], False
        self.machine.on_error = lambda context: self._fail_by(context.get("exception"))
        self.machine.run(lambda: self._tell(steps))

    def _fail_by(self, error: BaseException | None) -> None:
        self.trace += "".join(traceback.format_exception(error)).splitlines()
        self.fail("no internal error", repr(error))

    def _tell(self, steps: list[Step]) -> None:
        try:
            for number, kind in steps:
                self.start()
                STEPS[kind][0](self, Random(f"{self.seed}/step/{number}"))
            self._settle()
        except Exception as error:
            self._fail_by(error)

    def _settle(self) -> None:
        self.say("the faults stop")
        self.calm, give_up_at = True, self.machine.now + _CALM_SECONDS
        self.start()
        for role in self.program.actions:
            self.call(self.app.resume(self.program.actions[role]))
        pause = 0.5
        while unfinished := self._unfinished():
            if self.machine.now > give_up_at:
                return self.fail("all work ends", "; ".join(unfinished))
            pause = 0.5 if decisions.do_what_needs_a_person(self) else min(pause * 2, 30)
            self.wait(pause)
        self.model.audit_the_end(commands := self.commands())
        self.undoing.audit_the_end(commands)
        upkeep.answers(self)

    def _unfinished(self) -> list[str]:
        found = [
            f"{work} is {command.state} ({command.reason})"
            for work, command in self.commands().items()
            if command.state not in FINISHED
        ]
        found += [f"{c} ({c.reason})" for c in self.undoing.commands if c.state not in FINISHED]
        found += [f"a request for {work} is on its way" for work in +self.target.on_the_way]
        return found + [f"{work} is not taken in" for work, _ in self.undelivered]

    # The worker's process.

    @property
    def app(self) -> semel.App:
        return self.program.app

    def call(self, work: Coroutine[Any, Any, Any]) -> Any:
        return self.process.call(work)

    def start(self, *, work: bool = True) -> None:
        if not self.process.alive:
            self.process = Process(self.machine)
            try:
                self.program = Program(self, self.release)
                self._opening = self.app.open(work=work)
                self.call(self._opening.__aenter__())
            except semel.Error:
                self.process.kill()
                raise

    def stop(self, *, crash: bool = False) -> None:
        if self.process.alive and not crash:
            self.call(self._opening.__aexit__(None, None, None))
        self.process.kill()

    def wait(self, seconds: float) -> None:
        self.machine.grain = 0.001 if seconds < 0.5 else 0.25 if seconds < 5 else 1.0
        self.may_crash = not self.calm
        self.machine.wait(lambda: not self.process.alive, seconds)
        self.machine.grain, self.may_crash = 0.001, False

    def semel(self, *words: object, ledger: Any = None, may_refuse: bool = False) -> bool:
        """Run the command line, and say whether it did as it was told."""
        arguments = [*map(str, words), "--url", (ledger or self.ledger).url]
        done = CliRunner().invoke(command_line, arguments, catch_exceptions=False)
        if done.exit_code:
            self.say(f"  {done.output.strip()}")
            if not (may_refuse and done.exit_code == 2):
                self.fail("no internal error", f"semel {words[0]}: {done.output.strip()}")
        return not done.exit_code

    # Looking.

    @contextlib.contextmanager
    def deciding(self) -> Iterator[None]:
        """Handlers wait meanwhile, so that the model hears of a decision before they act on it."""
        self._deciding = True
        try:
            yield
        finally:
            self._deciding = False

    async def between_decisions(self) -> None:
        while self._deciding:
            await asyncio.sleep(0.01)

    def commands(self, *, audit: bool = True) -> Commands:
        """The ledger as the API lists it, held against the target."""
        accepted = {work for work, it in self.model.works.items() if it.accepted}
        found: Commands = {}
        listed = self.call(self.app.list(limit=1000))
        self.undoing.commands = [c for c in listed if c.action.startswith(UNDOING)]
        for command in (c for c in listed if not c.action.startswith((UNDOING, agents.TOOL))):
            role = self.release.role_of(command.action)
            work = self.model.by_key.get((role or "", command.key))
            if role is None:
                self.fail("a rename keeps its keys", f"{command} is left under its former name")
            if work not in self.model.works:
                self.fail("only accepted work acts", f"nobody asked for {command}")
                continue
            if work in found:
                self.fail("at most once", f"{work} has a second command, under another key")
            found[work] = command
            if command.args is not None:
                self.last_args[command.id] = command.args
            if self._states.get(work) != command.state:
                self._states[work] = command.state
                self.say(f"    ({work}, of {command.action}, is {command.state})")
        if audit:
            self.model.audit(found, accepted)
        return found
