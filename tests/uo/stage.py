"""The stand-in shard, the sidecar and the server, as three real processes."""

import asyncio
import contextlib
import os
import re
import sys
from pathlib import Path

import aiohttp

from tests.link.support import TOKEN, bearer
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
OPERATOR = "the-operators-own-token"


class Process:
    def __init__(self, process):
        self.process, self.lines = process, []
        self._reading = asyncio.create_task(self._read())

    async def _read(self):
        async for line in self.process.stdout:
            self.lines.append(line.decode().rstrip())

    async def says(self, pattern):
        def found():
            match = re.search(pattern, "\n".join(self.lines))
            assert match or not self._reading.done(), self.lines
            return match

        return await eventually(found)

    def printed(self, tag):
        return [line.partition(" ")[2] for line in self.lines if line.startswith(f"[{tag}]")]

    def type(self, *lines):
        self.process.stdin.write("".join(f"{line}\n" for line in lines).encode())

    async def look(self):
        """What is up. The lines printed before it have all been read by then."""
        before = len(self.printed("look"))
        self.type("look")
        return (await eventually(lambda: self.printed("look")[before:]))[0]

    async def ended(self):
        await self._reading
        return await self.process.wait()

    async def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.ended()


class Relay:
    """Between server and sidecar, so that a test can read the WebSocket and cut it."""

    def __init__(self, port):
        self._port = port
        self.streams = []  # for each WebSocket, the server's end and all that it was sent
        self.mended = asyncio.Event()
        self.mended.set()

    async def accept(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        request_line, heard = await reader.readline(), bytearray()
        if b"/events" in request_line:
            await self.mended.wait()
            self.streams.append((writer, heard))
        far_writer.write(request_line)
        await asyncio.gather(
            self._copy(reader, far_writer, bytearray()), self._copy(far_reader, writer, heard)
        )

    async def _copy(self, reader, writer, copied):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while chunk := await reader.read(65_536):
                copied += chunk
                writer.write(chunk)

    async def backfill(self):
        """What the server was first sent, on connecting after the cut."""
        whole = await eventually(lambda: [h for _, h in self.streams if b"link.state" in h])
        return whole[-1].partition(b"link.state")[0].decode("latin-1")

    def cut(self):
        self.mended.clear()
        while self.streams:
            self.streams.pop()[0].transport.abort()


class Stage:
    def __init__(self, stack, url):
        self._stack = stack
        self._settings = {"SEMEL_LINK_TOKEN": TOKEN, "SEMEL_TOKEN": OPERATOR, "SEMEL_URL": url}
        self.shard = None

    async def python(self, *args):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, *map(str, args)),
            env=os.environ | self._settings,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        self._stack.push_async_callback((started := Process(process)).kill)
        return started

    async def start_sidecar(self):
        ports = ("--port", 0, "--bridge-port", 0)
        self.sidecar = await self.python("-m", "semel", "link", "serve", *ports, "--timeout", "25s")
        http, self._bridge_port = (await self.sidecar.says(r":(\d+), for .*:(\d+)")).groups()
        self._sidecar_url, self.relay = f"http://127.0.0.1:{http}", Relay(int(http))
        listener = await asyncio.start_server(self.relay.accept, "127.0.0.1", 0)
        self._stack.callback(listener.close)
        self._settings["SEMEL_LINK_URL"] = (
            f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        )

    async def sidecar_has(self, words):
        async with (
            aiohttp.ClientSession(self._sidecar_url, headers=bearer(TOKEN)) as session,
            session.ws_connect("/events") as stream,
        ):
            while words not in await stream.receive_str():
                pass

    async def boot_shard(self):
        """Kill the shard, if one is up, and start another. Returns its boot."""
        if self.shard is not None:
            await self.shard.kill()
        self.shard = await self.python("-m", "semel_uo.shard", "--bridge-port", self._bridge_port)
        return (await self.shard.says(r"(?s)boot (\w+).*linked to the sidecar"))[1]

    async def start_server(self):
        self.server = await self.python("-m", "semel", "serve", EXAMPLES / "siege.py", "--port", 0)
        place = (await self.server.says(r"Serving site at (\S+),"))[1]
        session = aiohttp.ClientSession(place, headers=bearer(OPERATOR))
        self._http = await self._stack.enter_async_context(session)

    async def api(self, method, path, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        async with self._http.request(method, f"/api{path}", headers=headers, **body) as response:
            assert response.ok, await response.text()
            return await response.json()
