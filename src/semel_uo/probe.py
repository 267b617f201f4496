"""The walk's connection to a sidecar. It has no ledger, so it sees each answer as it comes."""

import asyncio
import contextlib
import os
import re
import uuid
from collections.abc import AsyncIterator
from typing import Any, Self

import aiohttp

import semel
from semel.link import PROTOCOL

Frame = dict[str, Any]

_POLL_SECONDS = 0.05


class Fault(Exception):
    """What the walk saw, where it should have seen something else."""


class Probe:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self.actor = f"walk:{uuid.uuid4().hex[:12]}"
        self.url = url
        self._session = session
        self._events: aiohttp.ClientWebSocketResponse | None = None

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        url = os.environ.get("SEMEL_LINK_URL", "").strip() or "http://127.0.0.1:7789"
        if not re.fullmatch(r"https?://[^@\s]+", url):
            raise semel.InvalidInput("$SEMEL_LINK_URL must be a URL such as http://127.0.0.1:7789")
        if not re.fullmatch("[!-~]+", token := os.environ.get("SEMEL_LINK_TOKEN", "").strip()):
            raise semel.InvalidInput("$SEMEL_LINK_TOKEN must hold the sidecar's token")
        headers = {"Authorization": f"Bearer {token}", "Semel-Link-Protocol": str(PROTOCOL)}
        async with aiohttp.ClientSession(headers=headers) as session:
            yield cls(session, url.rstrip("/"))

    async def state(self) -> Frame:
        return expect("link.state", await self._request("GET", "/status"))

    async def next_pairing(self) -> str:
        """The boot, once a bridge is connected."""
        while not (state := await self.state())["connected"]:
            await asyncio.sleep(_POLL_SECONDS)
        return str(state["bootId"])

    async def send(self, name: str, args: Frame, key: str | None = None) -> Frame:
        body = {"args": args, "idempotencyKey": key, "actor": self.actor}
        return await self._request("POST", f"/commands/{name}", json=body)

    async def do(self, name: str, args: Frame) -> Any:
        return expect("bridge.ok", await self.send(name, args)).get("result")

    async def look(self, ref: str) -> Frame:
        match seen := await self.do("look", {"ids": [ref]}):
            case {"writes": bool(), "cries": list(), "articles": list(), "spawns": dict()}:
                return dict(seen)
        raise Fault(f"look answered {seen!r:.200}")

    async def listen(self) -> None:
        self._events = await self._session.ws_connect(f"{self.url}/events")

    async def audits_until(self, last: str) -> list[str]:
        """The commands that the shard audited for this walk, up to and with `last`."""
        assert self._events is not None
        commands = []
        async for message in self._events:
            frame = message.json() if message.type is aiohttp.WSMsgType.TEXT else {}
            if frame.get("kind") == "admin.audit" and frame["data"].get("actor") == self.actor:
                commands.append(str(frame["data"].get("command")))
                if commands[-1] == last:
                    return commands
        raise Fault("the sidecar closed its stream of events")

    async def _request(self, method: str, path: str, **parts: Any) -> Frame:
        url = self.url + path
        async with self._session.request(method, url, allow_redirects=False, **parts) as response:
            with contextlib.suppress(ValueError):
                if isinstance(frame := await response.json(content_type=None), dict):
                    return frame
            raise Fault(f"{self.url} answered {response.status}, and not as a sidecar does")


def expect(kind: str, frame: Frame) -> Frame:
    if frame.get("kind") != kind:
        raise Fault(str(frame.get("reason") or f"expected {kind}, and got {frame.get('kind')}"))
    return frame
