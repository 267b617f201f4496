"""A bridge's memory of what it has executed. It forgets by age alone, never to make room."""

from collections import deque
from collections.abc import Callable

from .protocol import KEY_SECONDS

MOST_KEYS = 100_000
REPLY_BYTES = 64 * 1024 * 1024


class Keys:
    def __init__(self, capacity: int, clock: Callable[[], float]) -> None:
        self.capacity = capacity
        self.replies: dict[str, bytes | None] = {}  # None while the command is in flight
        self._clock = clock
        self._answered: deque[tuple[float, str]] = deque()
        self._bytes = 0

    @property
    def full(self) -> bool:
        return len(self.replies) >= self.capacity or self._bytes >= REPLY_BYTES

    def reserve(self, key: str) -> None:
        self.replies[key] = None

    def answer(self, key: str, reply: bytes) -> None:
        self.replies[key] = reply
        self._bytes += len(reply)
        self._answered.append((self._clock() + KEY_SECONDS, key))

    def forget_some_old(self) -> None:
        """A few at a time, so that an hour-old burst does not stall the host's loop."""
        now = self._clock()
        for _ in range(min(len(self._answered), 256)):
            if self._answered[0][0] > now:
                return
            self._bytes -= len(self.replies.pop(self._answered.popleft()[1]) or b"")
