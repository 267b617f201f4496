"""Walks a running shard through what an event will ask of it, and prints what it sees."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import aiohttp

from semel.link import PROTOCOL
from semel_uo.probe import Fault, Frame, Probe, expect
from semel_uo.terminal import show

Check = Callable[[], Awaitable[str]]

_WORDS = "The staff are testing the town crier."
_TROUBLE = (Fault, aiohttp.ClientError, TimeoutError)


class _Thing(NamedTuple):
    """Something that the walk puts up and takes down."""

    label: str
    create: str
    remove: str
    listed_under: str  # in the result of `look`
    args: Frame


_CRY = _Thing(
    "a crier's line",
    "towncrier.post",
    "towncrier.remove",
    "cries",
    {"lines": [_WORDS], "seconds": 60},
)
_ARTICLE = _Thing(
    "an article", "news.post", "news.remove", "articles", {"title": "A test", "body": _WORDS}
)


def _rabbit(facet: str, x: int, y: int) -> _Thing:
    args = {"creature": "Rabbit", "count": 1, "facet": facet, "x": x, "y": y, "radius": 0}
    return _Thing("a rabbit", "spawn.create", "spawn.remove", "spawns", args)


async def walk(spot: tuple[str, int, int] | None, seconds: float) -> bool:
    """Whether every check passed. `seconds` is how long each may take."""
    async with Probe.open() as probe:
        walker = _Walker(probe, seconds)
        try:
            await walker.walk([_CRY, _ARTICLE, *([_rabbit(*spot)] if spot else [])])
        finally:
            await walker.clear_up()
    show(f"{walker.passed} passed, {walker.failed} failed.")
    return not walker.failed


class _Walker:
    def __init__(self, probe: Probe, seconds: float) -> None:
        self.passed = self.failed = 0
        self._probe = probe
        self._seconds = seconds
        self._ref = f"walk-{uuid.uuid4().hex}"
        self._boot_id: str | None = None
        self._may_be_up: set[str] = set()  # as the commands that would remove them

    async def walk(self, things: list[_Thing]) -> None:
        if not await self._passes("pairing", self._pairing):
            return
        if not await self._passes("the write switch", self._writes):
            return
        await self._passes("a replay after a lost reply", self._replay)
        for thing in things:
            if await self._passes(thing.label, partial(self._put_up, thing)):
                await self._passes("its removal", partial(self._take_down, thing))

    async def clear_up(self) -> None:
        """After a failed check, or an interrupt."""
        for remove in sorted(self._may_be_up):
            try:
                async with asyncio.timeout(self._seconds):
                    await self._probe.next_pairing()
                    await self._probe.do(remove, {"id": self._ref})
            except _TROUBLE as error:
                show(f"{self._ref} may still be up, as {remove} failed: {self._cause(error)}")

    async def _passes(self, label: str, check: Check) -> bool:
        try:
            async with asyncio.timeout(self._seconds):
                seen = await check()
        except _TROUBLE as error:
            self.failed += 1
            show(f"failed  {label}: {self._cause(error)}")
            return False
        self.passed += 1
        show(f"passed  {label}: {seen}")
        return True

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer within {self._seconds:g} s"
        if isinstance(error, aiohttp.ClientConnectorError):
            return f"no sidecar answers at {self._probe.url}; run semel link serve"
        return str(error)

    async def _pairing(self) -> str:
        if not (state := await self._probe.state())["connected"]:
            raise Fault(f"the sidecar is up, but {state['reason']}")
        self._boot_id = state["bootId"]
        await self._probe.listen()
        return f"the shard speaks protocol {PROTOCOL}, and its boot is {self._boot_id}"

    async def _writes(self) -> str:
        if not (await self._probe.look(self._ref))["writes"]:
            raise Fault("it is off; set Writes=true in Config/Semel.cfg, and restart the shard")
        return "it is on"

    async def _replay(self) -> str:
        probe, key = self._probe, uuid.uuid4().hex
        await probe.do("reply.drop", {"key": key})
        expect("link.noReply", await self._create(_CRY, key))
        if await probe.next_pairing() != self._boot_id:
            raise Fault("the shard came back with another boot")
        if not expect("bridge.ok", await self._create(_CRY, key)).get("replayed"):
            raise Fault("the repeat was executed again")
        await self._take_down(_CRY)
        audits = await probe.audits_until(_CRY.remove)
        if (count := audits.count(_CRY.create)) != 1:
            raise Fault(f"the shard audited the post {count} times")
        return "the bridge dialled again, repeated its reply, and audited one post"

    async def _put_up(self, thing: _Thing) -> str:
        expect("bridge.ok", await self._create(thing, uuid.uuid4().hex))
        if not await self._is_up(thing):
            raise Fault(f"{thing.create} succeeded, but the shard does not list {self._ref}")
        await self._probe.audits_until(thing.create)
        return f"the shard lists {self._ref}, and audited it"

    async def _take_down(self, thing: _Thing) -> str:
        await self._probe.do(thing.remove, {"id": self._ref})
        if await self._is_up(thing):
            raise Fault(f"{thing.remove} succeeded, but the shard still lists {self._ref}")
        self._may_be_up.discard(thing.remove)
        return "the shard no longer lists it"

    async def _create(self, thing: _Thing, key: str) -> Frame:
        self._may_be_up.add(thing.remove)
        return await self._probe.send(thing.create, {"id": self._ref, **thing.args}, key)

    async def _is_up(self, thing: _Thing) -> bool:
        return self._ref in (await self._probe.look(self._ref))[thing.listed_under]
