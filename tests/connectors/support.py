"""A scripted HTTP server on a bare socket, which counts what really arrives."""

import asyncio
import contextlib
import json
import socket
import struct
from dataclasses import dataclass

import semel
from tests.support.waiting import eventually


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes


def answer(status, body=b"", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Target:
    """Gives each request the next step of `script`, and the last step for ever."""

    def __init__(self):
        self.script = [answer(200, {"id": 7})]
        self.requests = []
        self._tasks = []

    async def start(self, tls=None):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        return self

    async def stop(self):
        self._server.close()
        await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        self._tasks.append(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {n.lower(): v for n, _, v in (line.partition(": ") for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            step = self.script[min(len(self.requests), len(self.script) - 1)]
            self.requests.append(Request(*first.split()[:2], headers, body))
            if step == "stall":
                await reader.read()
            elif step == "reset":
                linger = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )
            elif step != "close":
                writer.write(step)
                await writer.drain()


def hurry(ctx, seconds=0.5):
    """Bring the deadline forward for the connector alone, so that load cannot make it a race."""
    ctx._state.ends_at = ctx._state.host.monotonic() + seconds
    return ctx


async def outcome(url, handler, *, check=None, **options):
    """The command of an action with this handler, once it has come to rest."""
    app = semel.App("shop", url=url)
    action = app.action(name="act", **{"backoff": 0, "timeout": 60, **options})(handler)
    if check:
        action.check(check)
    async with app:
        with contextlib.suppress(semel.Failed, semel.InDoubt, semel.ResultUnavailable):
            await action.once("k").run()
        return await app.get("act", "k")


async def postponed(url, handler):
    """The command after a first attempt that put it off, and for how many seconds."""
    app = semel.App("shop", url=url)
    waits = []

    @app.action(max_attempts=1, timeout=60)
    async def act(ctx):
        try:
            return await handler(ctx)
        except semel.Retry as retry:
            waits.append(retry.after)
            raise

    async def put_off():
        command = await app.get("act", "k")
        return command if waits and command.state == "pending" else None

    async with app:
        await act.once("k").submit()
        return await eventually(put_off), waits[0]
