"""The validated rows. What runs is this copy, so a later change to the file changes nothing."""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from typing import IO, NamedTuple

from semel.core.payload import Payload

_BATCH_ROWS = 512
_BATCH_CHARS = 1024 * 1024


class Row(NamedTuple):
    line: int
    key: str
    subject: str | None
    args: Payload


class Spool:
    """Filled first, then read any number of times, by one reader at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self.count = 0
        self._file = file
        self._sizes: list[int] = []
        self._batch: list[tuple[object, ...]] = []
        self._chars = 0

    def add(self, line: int, key: str, subject: str | None, args: Payload) -> None:
        self.count += 1
        self._batch.append((line, key, subject, *args))
        self._chars += len(args.text)
        if len(self._batch) >= _BATCH_ROWS or self._chars >= _BATCH_CHARS:
            self.flush()

    def flush(self) -> None:
        if self._batch:
            self._sizes.append(self._file.write(marshal.dumps(self._batch)))
            self._batch, self._chars = [], 0
        self._file.flush()

    def batches(self) -> Iterator[list[Row]]:
        self._file.seek(0)
        for size in self._sizes:
            batch = marshal.loads(self._file.read(size))
            yield [Row(line, key, subject, Payload(*args)) for line, key, subject, *args in batch]
