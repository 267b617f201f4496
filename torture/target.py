"""The system that is acted on: a process that is never killed, and counts every effect.

It is unreliable as real ones are. It delays and drops requests, and withholds and drops replies.
"""

import asyncio
import bisect
import contextlib
import random
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from torture import timing, wire, workload

# Shares of all requests.
_MISHAPS = {
    "request lost": 0.01,
    "request delayed": 0.02,
    "reply lost": 0.01,
    "reply withheld": 0.002,
    "busy": 0.01,
    "refused": 0.005,
}
_WEIGHTS = [*_MISHAPS.values(), 1 - sum(_MISHAPS.values())]
# The first request of each meets a set mishap, so that even the shortest run has doubts of every
# kind, undos in doubt and refused steps.
_EARLY_NUMBERS = 210
_LONGEST_REPLY_SECONDS = 0.03  # the way back, where a kill does most harm


class Effect(NamedTuple):
    serial: int  # in the order in which effects took place
    process: int
    attempt: int
    at: float
    detail: Any = None  # what was asked for, where the key does not say

    @property
    def receipt(self) -> str:
        return f"receipt-{self.serial}"


Book = dict[str, list[Effect]]  # by the command's key


def _certain_mishap(key: str) -> str | None:
    number = workload.number_in(key)
    if number >= _EARLY_NUMBERS:
        return None
    if key.endswith("/second") and workload.action_of(number) == "order" and number % 2:
        return "refused"
    is_step = "/" in key and key != workload.undo_key(key.partition(" ")[0])
    return None if is_step else "reply lost"


class Target:
    def __init__(self, seed: int) -> None:
        self._chance = random.Random(seed)
        self._book: Book = defaultdict(list)
        self._by_token: dict[str, Effect] = {}
        self._listed: list[Effect] = []  # those that a statement has
        self._serial = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            writer.write(wire.encode(await self._answer(wire.decode(await reader.readline()))))
            await writer.drain()

    async def _answer(self, request: dict[str, Any]) -> Any:
        if "act" in request:
            return await self._act(request)
        if "find" in request:
            if self._chance.random() < _MISHAPS["request lost"]:
                raise ConnectionResetError
            found = self._book.get(request["find"])
            return found and found[0].receipt
        if "statement" in request:
            return self._statement(request["statement"])
        return self._book

    def _statement(self, seconds: float) -> dict[str, Any]:
        start, end = time.time() - seconds, time.time()
        first = bisect.bisect_left(self._listed, start, key=lambda effect: effect.at)
        lines = [(effect.receipt, effect.detail) for effect in self._listed[first:]]
        return {"covers": (start, end), "lines": lines}

    async def _act(self, request: dict[str, Any]) -> dict[str, str]:
        chance, token = self._chance, request["token"]
        (mishap,) = chance.choices([*_MISHAPS, None], _WEIGHTS)
        if request["act"] not in self._book:
            mishap = _certain_mishap(request["act"]) or mishap
        if mishap == "request lost":
            raise ConnectionResetError
        # A refusal after a doubt would rightly leave an idempotent command for a person.
        if mishap == "busy" or (mishap == "refused" and token is None):
            return {"declined": mishap}
        if mishap == "request delayed":
            await asyncio.sleep(chance.uniform(0, timing.LONGEST_TRANSIT))
        effect = self._by_token.get(token) or self._take_effect(request)
        if mishap == "reply lost":
            raise ConnectionResetError
        longest = timing.LONGEST_HANG if mishap == "reply withheld" else _LONGEST_REPLY_SECONDS
        await asyncio.sleep(chance.triangular(0, longest, longest))
        return {"receipt": effect.receipt}

    def _take_effect(self, request: dict[str, Any]) -> Effect:
        self._serial += 1
        detail = request["detail"]
        effect = Effect(self._serial, request["process"], request["attempt"], time.time(), detail)
        if detail and "reference" in detail:
            self._listed.append(effect)
        self._book[request["act"]].append(effect)
        if request["token"] is not None:
            self._by_token[request["token"]] = effect
        return effect


async def main(folder: Path, seed: int) -> None:
    serve = Target(seed).serve
    server = await asyncio.start_unix_server(serve, folder / "target", backlog=wire.BACKLOG)
    await server.serve_forever()


async def read_book(folder: Path) -> Book:
    book = await wire.ask(folder / "target", {})
    return {key: [Effect(*effect) for effect in effects] for key, effects in book.items()}
