"""What a workflow's earlier passes have done, as a new pass asks for it again."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from collections.abc import Iterable

from semel.core.intake import Draft
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, State
from semel.loops import settle
from semel.runtime.idling import TURNS_TO_UNWIND


class EarlierChildren:
    def __init__(self, workflow: Record, children: Iterable[Record] = ()) -> None:
        self._children = {(child.action, child.key): child for child in children}
        self._keys = {key for _, key in self._children}
        left_behind = set(workflow.facts.left_behind)
        self._unasked: dict[str, dict[str, Record]] = {}  # by action, and then by key
        for child in self._children.values():
            # One that did not happen, and runs again only if it is asked for, cannot act twice.
            is_void = child.state in DID_NOT_HAPPEN and child.facts.retry_when_asked
            if not is_void and child.id not in left_behind:
                self._unasked.setdefault(child.action, {})[child.key] = child

    def has_key(self, key: str) -> bool:
        return key in self._keys

    def ask_for(self, draft: Draft) -> Record | None:
        """The child as it stood when this pass began, if it is one of them."""
        if unasked := self._unasked.get(draft.action):
            unasked.pop(draft.key, None)
        return self._children.get((draft.action, draft.key))

    def any_unasked(self, action: str) -> bool:
        return bool(self._unasked.get(action))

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
