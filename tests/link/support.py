"""A real sidecar and a real bridge on loopback, with a stand-in town behind the bridge."""

import asyncio
import contextlib
import socket
import time

import aiohttp

from semel.link import Bridge, Refusal, protocol
from semel.link.sidecar import Sidecar
from tests.support.waiting import PATIENCE_SECONDS, eventually

TOKEN = "the-sidecars-own-token"


def listen(port=0):
    return socket.create_server(("127.0.0.1", port))


def port_of(listener):
    return listener.getsockname()[1]


@contextlib.asynccontextmanager
async def ticking(tick):
    """A host's main loop."""

    async def loop():
        while True:
            tick()
            await asyncio.sleep(0.002)

    task = asyncio.create_task(loop())
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


class Rig:
    def __init__(self):
        self.heard, self.held, self.trouble = [], [], []
        self.bridge = None
        self.skipped_seconds = 0

    @contextlib.asynccontextmanager
    async def open(self, reply_seconds=PATIENCE_SECONDS):
        self.sidecar = Sidecar(TOKEN, reply_seconds)
        with listen() as http, listen() as bridges:
            self.url, self.port = f"http://127.0.0.1:{port_of(http)}", port_of(bridges)
            async with (
                self.sidecar.serving(http, bridges),
                aiohttp.ClientSession(self.url, headers=bearer(TOKEN)) as self.http,
                ticking(lambda: self.bridge and self.bridge.poll()),
            ):
                yield self
            if self.bridge:
                self.bridge.close()

    def start(self, **options):
        if self.bridge:
            self.bridge.close()
        self.bridge = Bridge(self.port, clock=self._clock, **options)
        self.bridge.command("say")(self._say)
        self.bridge.command("unsay")(lambda request: self.heard.remove(request.args["text"]))

    async def boot(self, **options):
        if self.bridge:
            await self.stop()
        self.start(**options)
        await eventually(lambda: self.bridge.connected)
        return self.bridge.boot_id

    async def stop(self):
        self.bridge.close()
        await eventually(lambda: not self.sidecar.pairing.state()["connected"])

    def _clock(self):
        return time.monotonic() + self.skipped_seconds

    def _say(self, request):
        trouble = self.trouble.pop(0) if self.trouble else None
        if trouble == "refuse":
            raise Refusal("admin write plane disabled", 403)
        self.heard.append(request.args.get("text"))
        request.audit()
        if trouble == "throw":
            raise RuntimeError("hunter2")
        if trouble in ("hold", "hold and cut"):
            request.defer()
            self.held.append(request)
        if trouble in ("cut", "hold and cut"):
            self.bridge.disconnect()
        if trouble == "restart":
            self.start()
        return object() if trouble == "odd result" else len(self.heard)

    async def post(self, key=None, name="say", **fields):
        body = {"idempotencyKey": key, **fields}
        async with self.http.post(f"/commands/{name}", json=body) as response:
            return response.status, await response.json()

    @contextlib.asynccontextmanager
    async def raw_bridge(self, **hello):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        usual = {"kind": "server.hello", "protocol": protocol.PROTOCOL, "bootId": "raw"}
        writer.write(protocol.encode(usual | hello))
        try:
            yield protocol.decode(await reader.readline()), reader, writer
        finally:
            writer.transport.abort()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def frames_until(stream, kind):
    frames = [await stream.receive_json()]
    while frames[-1]["kind"] != kind:
        frames.append(await stream.receive_json())
    return frames
