"""What a workflow's earlier passes have done, as a new pass asks for it again."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from collections.abc import Iterable
from dataclasses import replace

from semel.core.intake import Draft, new_record
from semel.core.parking import LOST
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, State
from semel.loops import settle
from semel.runtime.idling import TURNS_TO_UNWIND


class EarlierChildren:
    def __init__(self, workflow: Record, children: Iterable[Record] = ()) -> None:
        self._children = {(child.action, child.key): child for child in children}
        self._keys = {key for _, key in self._children}
        facts = workflow.facts if workflow.facts_text else None
        self._left_behind = left_behind = set(facts.left_behind if facts else ())
        self._restored = bool(facts and facts.restored)
        self.are_any = bool(self._children) or self._restored
        self._may_have_been: dict[str, str] = {}  # former keys, by the present ones
        self._unasked: dict[str, dict[str, Record]] = {}  # by action, and then by key
        for child in self._children.values():
            # Its name may have come from the arguments that were corrected.
            is_void = bool(facts and facts.corrected) and child.state in DID_NOT_HAPPEN
            is_void = is_void and child.facts.retry_when_asked
            if not is_void and child.id not in left_behind:
                self._unasked.setdefault(child.action, {})[child.key] = child

    def renamed(self, former: str, key: str) -> str:
        """Which of a renamed child's two keys this workflow uses."""
        if key not in self._keys and former in self._keys:
            return former
        if self._restored and key not in self._keys:
            self._may_have_been[key] = former
        return key

    def ask_for(self, draft: Draft) -> Record | None:
        """The child as it stood when this pass began, if it is one of them."""
        former = self._may_have_been.get(draft.key)
        if former is not None and LOST + former not in self._left_behind:
            # The restore may have lost it under the former key, whose token no check would ask for.
            lost = new_record(replace(draft, id=LOST + former, key=former), 0.0)
            self._unasked.setdefault(draft.action, {})[former] = lost
        if unasked := self._unasked.get(draft.action):
            unasked.pop(draft.key, None)
        return self._children.get((draft.action, draft.key))

    def any_unasked(self, action: str) -> bool:
        return bool(self._unasked.get(action))

    def all_unasked(self) -> list[Record]:
        return [child for of_action in self._unasked.values() for child in of_action.values()]

    def unasked(self, action: str) -> list[Record]:
        return list(self._unasked.get(action, {}).values())


def can_be_replayed(child: Record) -> bool:
    """Whether this copy is whole, and the ledger has nothing to add to it."""
    is_whole = child.args is not None and child.result is not None and not child.unreadable
    return child.state == State.SUCCEEDED and is_whole and not child.facts.confirmed


class ReplayOrder:
    """Gives branches what is replayed in the order in which it first came.

    A race between them then has the same winner in every pass.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, int, asyncio.Future[None]]] = []
        self._task: asyncio.Task[None] | None = None
        self._tiebreak = itertools.count()

    async def turn(self, at: float, position: int) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (at, position, next(self._tiebreak), turn))
        self._task = self._task or asyncio.create_task(self._give_turns())
        await turn

    async def _give_turns(self) -> None:
        try:
            while self._waiting:
                settle(heapq.heappop(self._waiting)[-1], None)
                for _ in range(TURNS_TO_UNWIND):
                    await asyncio.sleep(0)
        finally:
            self._task = None

    async def finished(self) -> None:
        while self._task is not None:
            await asyncio.wait([self._task])
