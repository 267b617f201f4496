"""The sidecar's events: the recent ones, and a bounded queue for each listener."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import Callable

from semel.link.protocol import Frame

log = logging.getLogger("semel.link")

BACKFILL_FRAMES = 256
LISTENER_BYTES = 16 * 1024 * 1024
MOST_LISTENERS = 64


class Listener:
    def __init__(self, first: list[Frame], drop: Callable[[], None]) -> None:
        self.drop = drop
        self.behind_bytes = 0
        self._first = deque(first)
        self._live: asyncio.Queue[str] = asyncio.Queue()

    def put(self, text: str) -> None:
        self.behind_bytes += len(text)
        self._live.put_nowait(text)

    async def next(self) -> str:
        if self._first:
            return json.dumps(self._first.popleft())
        text = await self._live.get()
        self.behind_bytes -= len(text)
        return text


class Feed:
    def __init__(self) -> None:
        self.listeners: set[Listener] = set()
        self._recent: deque[Frame] = deque(maxlen=BACKFILL_FRAMES)

    def join(self, state: Frame, drop: Callable[[], None]) -> Listener:
        """In one step, so that each frame is either backfill or live, and none is both."""
        backfill = [frame | {"backfill": True} for frame in self._recent]
        listener = Listener([*backfill, state | {"backfill": False}], drop)
        self.listeners.add(listener)
        return listener

    def publish(self, frame: Frame, *, keep: bool = True) -> None:
        text = json.dumps(frame | {"backfill": False}, allow_nan=False)
        if keep:
            self._recent.append(frame)
        for listener in list(self.listeners):
            listener.put(text)
            if listener.behind_bytes > LISTENER_BYTES:
                log.warning("dropped a listener that was over %d bytes behind", LISTENER_BYTES)
                self.listeners.discard(listener)
                listener.drop()
