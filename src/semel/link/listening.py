"""Hears a sidecar's WebSocket on behalf of a module."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import aiohttp

from semel.core.errors import InvalidInput, KeyConflict, ShuttingDown, Unavailable
from semel.kernel import describe
from semel.link import protocol
from semel.link.protocol import Frame

if TYPE_CHECKING:
    from semel.modules.module import Module

log = logging.getLogger("semel")

_FIRST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 2.0
_LEDGER_WAIT_SECONDS = 1.0
_HEARTBEAT_SECONDS = 30.0


class Listening:
    def __init__(
        self,
        url: Callable[[], str],
        headers: Callable[[], dict[str, str]],
        module: Module,
        events: frozenset[str],
    ) -> None:
        self._url = url
        self._headers = headers
        self._module = module
        self._events = events
        self._reconciled_boot: str | None = None
        self._wait = _FIRST_WAIT_SECONDS
        self._problem: str | None = None

    async def run(self) -> None:
        timeout = aiohttp.ClientTimeout(total=protocol.PAIRING_SECONDS)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            while True:
                try:
                    await self._listen(session)
                    why = "the connection was closed"
                except ShuttingDown:
                    return
                except aiohttp.ClientResponseError as error:  # its text would show the token
                    why = f"it answered {error.status}; check the token and protocol version"
                except Exception as error:
                    why = describe(error)
                if why != self._problem:
                    log.warning("%s cannot hear its sidecar: %r", self._module.name, why)
                self._problem = why
                await asyncio.sleep(self._wait)
                self._wait = min(self._wait * 2, _LONGEST_WAIT_SECONDS)

    async def _listen(self, session: aiohttp.ClientSession) -> None:
        async with session.ws_connect(
            f"{self._url()}/events", headers=self._headers(), heartbeat=_HEARTBEAT_SECONDS
        ) as stream:
            self._wait, self._problem = _FIRST_WAIT_SECONDS, None
            async for message in stream:
                if message.type is aiohttp.WSMsgType.TEXT:
                    await self._hear_despite_outages(protocol.decode(message.data))

    async def _hear_despite_outages(self, frame: Frame) -> None:
        """Reconnecting instead would bring a live event back as backfill, which fires nothing."""
        while True:
            try:
                return await self._hear(frame)
            except Unavailable:
                await asyncio.sleep(_LEDGER_WAIT_SECONDS)

    async def _hear(self, frame: Frame) -> None:
        kind, boot_id, backfill = frame["kind"], frame["bootId"], frame["backfill"]
        if kind not in (protocol.HELLO, protocol.STATE):
            await self._record(kind, frame["data"], f"{boot_id}/{frame['seq']}", backfill)
        elif boot_id is not None and (backfill or boot_id != self._reconciled_boot):
            # A state frame shows a boot that began before we listened, perhaps days before.
            history = backfill or kind == protocol.STATE
            await self._record(protocol.HELLO, {"bootId": boot_id}, boot_id, history)
            if not backfill:
                await self._module.reconcile()
                self._reconciled_boot = boot_id

    async def _record(self, kind: str, data: Frame, key: str, backfill: bool) -> None:
        if kind not in self._events:
            return
        try:
            await self._module.emit(kind, data, key=key, backfill=backfill)
        except (InvalidInput, KeyConflict) as error:
            log.error("%s could not record the event %r: %r", self._module.name, key, str(error))
