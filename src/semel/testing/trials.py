"""One run of a command on a ledger of its own, through a fault and the recovery from it.

A crash copies the ledger as it stands, and a new worker opens the copy. So nothing that the old
worker writes as it unwinds is ever seen, just as if it had been killed.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semel.core.command import Command, record_of
from semel.core.errors import InvalidInput
from semel.core.identity import UNDO_PREFIX
from semel.core.limits import PAGE_ROWS
from semel.core.rule import State
from semel.loops import post
from semel.operations import decisions, snapshots
from semel.operations.actions import pauses
from semel.operations.commands import Search
from semel.runtime import deciding, reading
from semel.runtime.action import Action, binding_of_action
from semel.runtime.engine import Engine
from semel.testing.clock import stepper_of
from semel.testing.faults import Effects, Faults
from semel.testing.host import StillHost
from semel.testing.sandboxes import Sandbox
from semel.testing.stepping import Stepper

MOST_STEPS = 1_000
_MOST_REPEATS = 6  # of an effect by one command; more would show nothing new
# How long a check that cannot tell goes on being asked, once its "no" would be trusted.
_CHECKING_SECONDS = 300.0


@dataclass(frozen=True)
class TrialResult:
    key: str
    commands: list[Command]  # in order of acceptance, so the one under test is the first
    total: Effects
    by_attempt: dict[tuple[str, int], Effects]


class _OnlyWorker(StillHost):
    def hold_life_lock(self, path: Path) -> Callable[[], None]:
        return lambda: None

    def is_proven_dead(self, path: Path) -> bool:
        return True


class Trial:
    def __init__(self, action: Action[..., Any], faults: Faults, deps: Any, folder: Path) -> None:
        self._action, self._faults, self._deps, self._folder = action, faults, deps, folder
        self._binding = binding_of_action(action)
        self._host = _OnlyWorker()

    async def run(
        self, key: str, args: Mapping[str, Any], signals: Mapping[str, Any]
    ) -> TrialResult:
        faults, before = self._faults, self._faults.count()
        first, second = self._folder / "first.db", self._folder / "second.db"
        with self._watched():
            async with self._opened(first) as clock:
                stepper = stepper_of(clock)
                faults.on_crash = lambda: _crash(stepper, second)
                for name, value in signals.items():
                    await self._action.signal(key, name, value)
                await self._action.once(key).submit(**args)
                commands = await self._play_out(stepper)
            if faults.dead:
                faults.dead = False
                async with self._opened(second) as clock:
                    commands = await self._play_out(stepper_of(clock))
        faults.clear_away()
        return TrialResult(key, commands, faults.count() - before, faults.effects)

    def _opened(self, ledger: Path) -> Sandbox:
        return Sandbox(self._binding, self._deps, f"sqlite:///{ledger}", self._host)

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        binding = self._binding
        actions = [a for name, a in binding.registry.actions.items() if not _is_ours(name)]
        handlers, concurrency = [action.handler for action in actions], binding.concurrency
        binding.concurrency = 1  # so that each effect can be attributed to one attempt
        for action in actions:
            action.handler = self._faults.watching(action)
        try:
            yield
        finally:
            binding.concurrency = concurrency
            for action, handler in zip(actions, handlers, strict=True):
                action.handler = handler

    async def _play_out(self, stepper: Stepper) -> list[Command]:
        """Move time on until all that is left is a doubt that no check will settle."""
        engine, host = stepper.engine, self._host
        checks = [action.check for action in engine.registry.actions.values() if action.check]
        patience = max((check.trust_absence_after or 0.0 for check in checks), default=0.0)
        attempts, give_up_at = -1, math.inf
        for _ in range(MOST_STEPS):
            outlook = await stepper.come_to_rest()
            if self._faults.dead:
                return []
            commands = await _commands(engine)
            acted = Counter(
                (id, kind) for (id, _), seen in self._faults.effects.items() for kind in seen
            )
            if max(acted.values(), default=0) >= _MOST_REPEATS:
                return commands
            if await _let_through(engine, commands):
                continue
            if attempts != (attempts := sum(record_of(command).attempt for command in commands)):
                give_up_at = host.now + patience + _CHECKING_SECONDS
            if outlook.work_in == math.inf and host.now + outlook.check_in > give_up_at:
                return commands
            stepper.step(outlook.next_in)
        raise InvalidInput(
            f"{self._action.name} has not settled after {MOST_STEPS:,} moves of the clock; "
            "the fake target must stop asking for retries at some time"
        )


def _is_ours(action: str) -> bool:
    return action.startswith("semel.") and not action.startswith(UNDO_PREFIX)


def _crash(stepper: Stepper, copy: Path) -> None:
    """Called on the thread of the handler that is struck."""
    snapshots.copy_file(stepper.engine, copy)
    post(stepper.worker.loop, stepper.worker.begin_leaving)
    post(stepper.worker.loop, _cut_off, stepper)


def _cut_off(stepper: Stepper) -> None:
    for attempt in stepper.worker.running:
        attempt.interrupt(even_in_its_effect=True)


async def _commands(engine: Engine) -> list[Command]:
    commands: list[Command] = []
    while page := await reading.find(
        engine, Search(after=commands[-1].id if commands else None, limit=PAGE_ROWS)
    ):
        commands += page
        if len(page) < PAGE_ROWS:
            break
    return [command for command in commands if not _is_ours(command.action)]


async def _let_through(engine: Engine, commands: list[Command]) -> bool:
    """Approve and resume, as an operator would. Says whether there was anything to do."""
    held = [command for command in commands if command.state == State.HELD]
    paused = await pauses(engine)
    for command in held:
        earlier = len(command.approvals.by) if command.approvals else 0
        person = deciding.signature(f"crash_test {earlier + 1}", None, None)
        await decisions.decide(engine, command.id, decisions.Approve(), person)
    for action in paused:
        await deciding.resume(engine, engine.registry.name, action)
    return bool(held or paused)
