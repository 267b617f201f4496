"""A worker's room for workflows in memory, and which of them gives up its place to another.

Parking a pass costs a replay, so one is parked for its place only where the newcomer gains by it.
If the steps are queueing for a slot or a limit, a newcomer's steps would only join the queue.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from semel.core.limits import WORKFLOW_LEVELS, WORKFLOWS_IN_MEMORY
from semel.core.record import Record
from semel.core.rule import State
from semel.runtime.definition import Definition

# The most passes that are parked for fairness each time that the dispatcher finds no room, since
# only a few workflows may be waiting for it.
_YIELDS_AT_ONCE = 64


class Room:
    """Workflows that others wait for have places of their own, so parents cannot take them all."""

    def __init__(self) -> None:
        self.taken = 0
        self._by_name: Counter[str] = Counter()
        self._by_level = [0] * WORKFLOW_LEVELS
        self._levels: dict[str, int] = {}  # of the workflows that are not at the top
        self._crowded_out: Mapping[str, int] = {}
        self._yields_left = 0

    def free_for(self, name: str) -> int:
        return WORKFLOWS_IN_MEMORY - self._by_level[self._levels.get(name, 0)]

    def take(self, name: str, count: int) -> None:
        self.taken += count
        self._by_name[name] += count
        self._by_level[self._levels.get(name, 0)] += count

    def put_below(self, parent: Definition, child: Definition) -> None:
        """A pass of one workflow is about to wait for another."""
        level = min(self._levels.get(parent.name, 0) + 1, WORKFLOW_LEVELS - 1)
        if child.name != parent.name and level > self._levels.get(child.name, 0):
            self.take(child.name, -(count := self._by_name[child.name]))
            self._levels[child.name] = level
            self.take(child.name, count)

    @property
    def is_crowded(self) -> bool:
        return bool(self._crowded_out)

    def crowd_out(self, priorities: Mapping[str, int]) -> None:
        """These workflows are due and have no place. Each comes with its highest priority."""
        self._crowded_out, self._yields_left = priorities, _YIELDS_AT_ONCE

    def wants_place_of(
        self, action: Definition, workflow: Record, child: Definition | None, *, queues: bool
    ) -> bool:
        """Whether to park a pass that has only waited for a while, for a child that `queues`."""
        level = self._levels.get(action.name, 0)
        rivals = {n: p for n, p in self._crowded_out.items() if self._levels.get(n, 0) == level}
        if not rivals:
            return False
        if not queues or (child is not None and child.name in rivals):
            return True
        is_fair = any(
            priority > workflow.priority or 2 * self._by_name[name] < self._by_name[action.name]
            for name, priority in rivals.items()
        )
        self._yields_left -= is_fair
        return is_fair and self._yields_left >= 0


def is_queueing(child: Record, action: Definition | None, *, slots_are_free: bool) -> bool:
    """Whether it is held up by what would hold up the same step of any other workflow."""
    if child.lane is not None or child.limit_key is not None:
        return False
    if child.state == State.RUNNING:
        is_limited = action is not None and action.is_limited
        return is_limited or child.terms.workflow or not slots_are_free
    return child.state == State.PENDING and not (child.facts_text and child.facts.not_before)
