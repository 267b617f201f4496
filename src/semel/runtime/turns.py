"""Whose turn it is for a worker's free slots: by priority, and then by even shares."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from semel.core.flow import LONG_WAIT_SECONDS, STARTS_AHEAD
from semel.core.limits import CONCURRENCY

Due = dict[str, dict[int, float]]  # by action and priority, for how long the first has been due


class Turn(NamedTuple):
    priorities: dict[str, list[int]]  # by action, first the one that has waited longest for a turn
    most: int = CONCURRENCY
    is_ahead: bool = False  # it goes ahead of a lower priority that is also due
    is_owed: bool = False  # it is a low priority's turn, to make up for a long wait


class Turns:
    def __init__(self) -> None:
        self._count = 0
        self._last: dict[str, int] = {}
        self._starts_ahead = 0  # starts that went ahead of a lower priority since its last turn

    def next(self, due: Due) -> Turn:
        names = sorted(due, key=lambda name: self._last.get(name, 0))
        levels = {priority for name in names for priority in due[name]}
        top = max(levels)
        if len(levels) == 1:
            return Turn({name: [top] for name in names})
        waited, name, priority = max((due[n][p], n, p) for n in names for p in due[n] if p < top)
        if waited < LONG_WAIT_SECONDS:
            self._starts_ahead = 0
        elif owed := self._starts_ahead // STARTS_AHEAD:
            return Turn({name: [priority]}, owed, is_owed=True)
        first = [name for name in names if top in due[name]]
        if len(first) > 1:
            return Turn({name: [top] for name in first}, is_ahead=True)
        others = (priority for name in names if name not in first for priority in due[name])
        floor = max(others, default=min(levels) - 1)
        ahead = sorted((priority for priority in due[first[0]] if priority > floor), reverse=True)
        return Turn({first[0]: ahead}, is_ahead=True)

    def note(self, turn: Turn, actions: Iterable[str], starts: int) -> None:
        """These actions have had their turn. One that a limit held back keeps it."""
        for name in actions:
            self._last[name] = self._count = self._count + 1
        if turn.is_owed:
            self._starts_ahead -= starts * STARTS_AHEAD
        elif turn.is_ahead:
            # What was owed and could not be used is not saved up for a flood of low priorities.
            self._starts_ahead = min(self._starts_ahead, STARTS_AHEAD) + starts
