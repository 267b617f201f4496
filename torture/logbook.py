"""Collects what the workers log. Faults make them warn, but none should make them err."""

import asyncio
import contextlib
import re
from collections import Counter
from typing import IO

NO_ROOM = "writes refused for want of room"
# They show that the faults were felt.
_SIGNS = {
    "attempts given up": re.compile(r"gave no answer"),
    "leases lapsed and renewed": re.compile(r"had lapsed, and is now renewed"),
    "outages noticed": re.compile(r"does not answer: "),
    NO_ROOM: re.compile(r"disk is full|disk I/O error|No space left"),
}
_ERROR = re.compile(r"ERROR|CRITICAL")
# What a worker rightly says when it is told to stop while the ledger is down.
_EXCUSED = re.compile(r"its outcome could not be recorded: semel is shutting down")
# The second line of what asyncpg leaves asyncio to log when connecting times out.
_ABANDONED_CONNECT = re.compile(r"future: .*unexpected connection_lost\(\) call")


class Logbook:
    def __init__(self, file: IO[str]) -> None:
        self.signs: Counter[str] = Counter()
        self.errors: list[str] = []
        self._file = file

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        previous = ""
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            async for raw in reader:
                self._file.write(line := raw.decode(errors="replace"))
                self.signs.update(name for name, sign in _SIGNS.items() if sign.search(line))
                if _ERROR.match(line) and not _EXCUSED.search(line):
                    self.errors.append(line.strip())
                elif _ABANDONED_CONNECT.match(line) and previous in self.errors:
                    self.errors.remove(previous)
                previous = line.strip()
