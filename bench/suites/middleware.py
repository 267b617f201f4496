"""A FastAPI route under uvicorn, bare, and behind the idempotency middleware or its floor."""

import asyncio
import contextlib
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from bench import load, processes, report

_WARM_UP_SECONDS = 0.3
_COLUMNS = {"rate": "requests/s", "cpu": "server CPU per request, µs"}


def run(quick: bool) -> None:
    report.versions("fastapi", "uvicorn", "uvloop", "httptools")
    print(f"One uvicorn process, {load.CALLERS} connections, a small JSON POST, SQLite.")
    measure = partial(_measure, 0.3 if quick else 2.0)
    contenders = {
        "bare route": partial(measure, "nothing"),
        "floor": partial(measure, "floor"),
        "new keys": partial(measure, "semel"),
        "replays": partial(measure, "semel", repeat=True),
    }
    comparison = report.Comparison(_COLUMNS, processes.medians(contenders, quick))
    comparison.show()
    report.targets(
        comparison.of("rate", "new keys", "bare route", at_least=0.7),
        comparison.of("rate", "floor", "bare route"),
        comparison.of("rate", "new keys", "floor"),
        comparison.of("rate", "replays", "bare route"),
    )


def _serve(descriptor: int, guard: str, url: str) -> None:
    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel

    import semel
    from bench.contenders.with_floor_middleware import FloorMiddleware
    from semel.web import IdempotencyMiddleware

    class Order(BaseModel):
        number: int

    api, calls = FastAPI(), itertools.count()

    @api.post("/orders")
    async def order(order: Order) -> Order:
        next(calls)
        return order

    @api.get("/usage")
    async def usage() -> tuple[float, int]:
        return time.process_time(), next(calls)

    served: Any = api
    if guard == "semel":
        served = IdempotencyMiddleware(api, ledger=semel.App("bench", url=url))
    elif guard == "floor":
        served = FloorMiddleware(api, url)
    config = uvicorn.Config(served, log_level="error", access_log=False)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


@contextlib.contextmanager
def _server(guard: str) -> Iterator[int]:
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0), backlog=2 * load.CALLERS) as listener,
    ):
        url = f"sqlite:///{folder}/ledger.db"
        command = [sys.executable, "-m", __name__, str(listener.fileno()), guard, url]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.terminate()


class _Connection(asyncio.Protocol):
    """Just enough of a client: a library's would cost more than the route that is measured."""

    def connection_made(self, transport: Any) -> None:
        self.transport, self._received = transport, b""

    def ask(self, line: str, key: str, body: str = "") -> asyncio.Future[Any]:
        self._answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.transport.write(
            f"{line} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer bench\r\n"
            f"Idempotency-Key: {key}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        return self._answer

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, _, body = self._received.partition(b"\r\n\r\n")
        if body.endswith((b"}", b"]")):
            self._received = b""
            if head.startswith(b"HTTP/1.1 200"):
                self._answer.set_result(json.loads(body))
            else:
                self._answer.set_exception(AssertionError(body.decode()))


def _measure(seconds: float, guard: str, *, repeat: bool = False) -> processes.Figures:
    import uvloop

    with _server(guard) as port:
        return uvloop.run(asyncio.wait_for(_drive(port, seconds, repeat), 60))


async def _drive(port: int, seconds: float, repeat: bool) -> processes.Figures:
    connect = partial(asyncio.get_running_loop().create_connection, _Connection, "127.0.0.1", port)
    idle = [(await connect())[1] for _ in range(load.CALLERS)]
    sent = 0

    async def order(number: int) -> Any:
        nonlocal sent
        sent += 1
        connection = idle.pop()
        answer = await connection.ask("POST /orders", load.key(number), f'{{"number":{number}}}')
        idle.append(connection)
        return answer["number"]

    numbers = itertools.count()
    await order(next(numbers))  # which waits for the server to start
    await load.per_second(order, numbers, _WARM_UP_SECONDS)
    (cpu_before, calls_before), sent = await idle[0].ask("GET /usage", "-"), 0
    rate = await load.per_second(order, load.repeats(numbers) if repeat else numbers, seconds)
    cpu, calls = await idle[0].ask("GET /usage", "-")
    if (ran := calls - calls_before - 1) != (0 if repeat else sent):
        raise AssertionError(f"the handler ran {ran} times for {sent} requests")
    for connection in idle:
        connection.transport.close()
    return {"rate": rate, "cpu": (cpu - cpu_before) / sent * 1e6}


if __name__ == "__main__":
    _serve(int(sys.argv[1]), *sys.argv[2:])
