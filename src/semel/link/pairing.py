"""The sidecar's side of the TCP wire: one bridge at a time, and the replies awaited from it."""

from __future__ import annotations

import asyncio
import logging
import uuid

from semel.link import protocol
from semel.link.feed import Feed
from semel.link.protocol import Frame

log = logging.getLogger("semel.link")

MOST_AWAITED = 1_024
UNREAD_BYTES = 8 * 1024 * 1024
MOST_CONNECTIONS = 16


class Pairing:
    def __init__(self, feed: Feed, reply_seconds: float) -> None:
        self._feed = feed
        self._reply_seconds = reply_seconds
        self._bridge: asyncio.StreamWriter | None = None
        self._boot_id: str | None = None
        self._problem = "none has dialled yet"
        self._last_logged: str | None = None
        self._awaited: dict[str, asyncio.Future[Frame]] = {}
        self._connections: set[asyncio.StreamWriter] = set()

    def state(self) -> Frame:
        connected = self._bridge is not None
        return {
            "kind": protocol.STATE,
            "protocol": protocol.PROTOCOL,
            "connected": connected,
            "bootId": self._boot_id,
            "reason": None if connected else f"the bridge is not connected: {self._problem}",
        }

    async def ask(self, command: Frame) -> Frame:
        """Send a command once, and give the bridge's answer or the sidecar's own."""
        correlation_id = uuid.uuid4().hex  # a late reply must match nothing after a restart
        try:
            line = protocol.encode(command | {"kind": protocol.COMMAND, "id": correlation_id})
        except ValueError as error:
            return {"kind": protocol.INVALID, "reason": f"the command was not sent, as {error}"}
        if self._bridge is None or self._bridge.is_closing():
            reason = f"the bridge is not connected ({self._problem}), so nothing was sent"
            return {"kind": protocol.NOT_CONNECTED, "reason": reason}
        unread = self._bridge.transport.get_write_buffer_size()
        if len(self._awaited) >= MOST_AWAITED or unread >= UNREAD_BYTES:
            reason = "too many commands are waiting for the bridge, so nothing was sent"
            return {"kind": protocol.OVERLOADED, "reason": reason}
        reply: asyncio.Future[Frame] = asyncio.get_running_loop().create_future()
        self._awaited[correlation_id] = reply
        try:
            self._bridge.write(line)
            return await asyncio.wait_for(reply, self._reply_seconds)
        except TimeoutError:
            reason = f"sent, and no reply within {self._reply_seconds:g} s"
            return {"kind": protocol.NO_REPLY, "reason": reason}
        finally:
            del self._awaited[correlation_id]

    def close(self) -> None:
        for writer in self._connections:
            writer.transport.abort()

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        why = "the sidecar stopped"
        self._connections.add(writer)
        try:
            if len(self._connections) > MOST_CONNECTIONS:
                raise ValueError(f"over {MOST_CONNECTIONS} connections are open")
            hello = await asyncio.wait_for(_read(reader), protocol.PAIRING_SECONDS)
            self._pair(hello, writer)
            while True:
                self._hear(await _read(reader))
                await asyncio.sleep(0)  # or a burst would starve the listeners that it is for
        except TimeoutError:
            why = "no hello came"
        except (OSError, EOFError):
            why = "the connection was closed"
        except (ValueError, RecursionError) as error:
            why = str(error)
        finally:
            self._connections.discard(writer)
            self._end_connection(writer, why)

    def _pair(self, hello: Frame, writer: asyncio.StreamWriter) -> None:
        ours = {"protocol": protocol.PROTOCOL}
        if why := self._why_not_pair(hello):
            writer.write(protocol.encode(ours | {"kind": protocol.REJECTED, "reason": why}))
            raise ValueError(why)
        writer.write(protocol.encode(ours | {"kind": protocol.WELCOME}))
        self._bridge, self._boot_id, self._last_logged = writer, hello["bootId"], None
        self._problem = "the connection was closed"
        log.info("paired with the bridge of boot %r", self._boot_id)
        self._feed.publish(ours | {"kind": protocol.HELLO, "bootId": self._boot_id})

    def _why_not_pair(self, hello: Frame) -> str | None:
        if hello.get("kind") != protocol.HELLO:
            return f"the first frame must be {protocol.HELLO}"
        if why := protocol.mismatch("sidecar", "bridge", hello.get("protocol")):
            return why
        if not protocol.is_name(hello.get("bootId")):
            return "the hello has no bootId"
        return None if self._bridge is None else "another bridge is connected"

    def _hear(self, frame: Frame) -> None:
        kind, seq, data = frame.get("kind"), frame.get("seq"), frame.get("data", {})
        if protocol.is_event(kind) and type(seq) is int and isinstance(data, dict):
            self._feed.publish({"kind": kind, "bootId": self._boot_id, "seq": seq, "data": data})
        elif str(kind).startswith("bridge.") and protocol.is_name(frame.get("id")):
            if (reply := self._awaited.get(frame["id"])) and not reply.done():
                reply.set_result(frame)
        else:
            log.warning("ignored a frame that is neither a reply nor an event: %.80r", kind)

    def _end_connection(self, writer: asyncio.StreamWriter, why: str) -> None:
        if why != self._last_logged:  # a rejected bridge keeps dialling
            log.warning("a bridge's connection ended: %r", why)
        self._last_logged = why
        if self._bridge is None:
            self._problem = why
        if writer is not self._bridge:
            writer.close()
            return
        writer.transport.abort()
        self._bridge, self._boot_id, self._problem = None, None, why
        for reply in self._awaited.values():
            if not reply.done():
                reply.set_result(
                    {"kind": protocol.NO_REPLY, "reason": f"sent, and no reply: {why}"}
                )
        self._feed.publish(self.state(), keep=False)


async def _read(reader: asyncio.StreamReader) -> Frame:
    try:
        return protocol.decode(await reader.readuntil(b"\n"))
    except asyncio.LimitOverrunError:
        raise ValueError(f"a line is over the limit of {protocol.FRAME_BYTES:,} bytes") from None
    except ValueError as error:
        raise ValueError(f"a line is no frame, as {error}") from None
