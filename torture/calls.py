"""Hands out the commands that callers are to make, and remembers all that they were told.

A caller that dies unanswered leaves its command to another, as a client would retry. One that was
answered is not asked for again, except as one of the deliberate repeats.
"""

import asyncio
import contextlib
import random
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from torture import wire

_SHARE_OF_REPEATS = 0.1
_SHARE_OF_CLASHES = 0.01
_RECENT = 200
_IDLE_SECONDS = 0.05
# New calls wait while so much is pending, or workers that are killed young would fall ever behind.
_BACKLOG_SECONDS = 3


class Call(NamedTuple):
    number: int
    clash: bool = False  # use the key with other arguments


class Answer(NamedTuple):
    state: str  # a command's state, `refused` for a clash that was, or `no answer`
    command: str | None = None  # its id, unless a bare result was all that came back
    result: str | None = None


NO_ANSWER = Answer("no answer")


class CallSource:
    def __init__(self, seed: int, rate: float, backlog: Callable[[], int]) -> None:
        self._has_room = lambda: backlog() < _BACKLOG_SECONDS * rate
        self.open = True
        self.issued = 0
        self.repeats = 0
        self.told: dict[int, set[Answer]] = defaultdict(set)
        # How many commands had been handed out when each was first known to be accepted.
        self.accepted_by: dict[int, int] = {}
        self.clashes: list[tuple[int, Answer]] = []
        self._chance = random.Random(seed)
        self._gap = 1 / rate
        self._next_at = 0.0
        self._unanswered: deque[Call] = deque()
        self._out = 0
        self._serving: set[asyncio.Task] = set()

    @property
    def owed(self) -> int:
        return self._out + len(self._unanswered)

    async def deserted(self) -> None:
        """Wait until it has noticed that its callers have gone."""
        if self._serving:
            await asyncio.wait(self._serving, timeout=5)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._serving.add(task := asyncio.current_task())
        task.add_done_callback(self._serving.discard)
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while call := await self._next(reader):
                answer = NO_ANSWER
                self._out += 1
                try:
                    writer.write(wire.encode(call))
                    answer = Answer(*wire.decode(await reader.readline()))
                finally:
                    self._out -= 1
                    self._hear(call, answer)

    async def _next(self, caller: asyncio.StreamReader) -> Call | None:
        while not caller.at_eof():
            if self._unanswered:
                self.repeats += 1
                return self._unanswered.popleft()
            now = time.monotonic()
            if self.open and now >= self._next_at and self._has_room():
                self._next_at = max(self._next_at, now - _IDLE_SECONDS) + self._gap
                return self._draw()
            await asyncio.sleep(self._chance.uniform(1, 6) * _IDLE_SECONDS)
        return None

    def _draw(self) -> Call:
        chance = self._chance
        if self.issued and (luck := chance.random()) < _SHARE_OF_REPEATS:
            self.repeats += 1
            # Mostly of a recent command, so that the two calls race.
            reach = self.issued if chance.random() < 0.3 else min(self.issued, _RECENT)
            number = self.issued - 1 - chance.randrange(reach)
            return Call(number, clash=luck < _SHARE_OF_CLASHES and number in self.told)
        self.issued += 1
        return Call(self.issued - 1)

    def _hear(self, call: Call, answer: Answer) -> None:
        if answer == NO_ANSWER:
            self._unanswered.append(call)
        elif call.clash:
            self.clashes.append((call.number, answer))
        else:
            self.told[call.number].add(answer)
            self.accepted_by.setdefault(call.number, self.issued)
