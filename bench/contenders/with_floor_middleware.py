"""The least that an idempotency middleware can cost: a hash, semel's two statements, and waiting.

It is no middleware. It checks nothing, and handles no repeat, failure, hang-up or crash.
"""

import asyncio
import time
from hashlib import sha256
from typing import Any

from bench.contenders.with_floor import RESULTS
from semel.host import Host
from semel.loops import run_inline
from semel.middleware.requests import ACTION, TERMS
from semel.store import fast_statements, writer
from semel.store.database import Batch, Tx
from semel.store.ledger import Ledger

Row = tuple[Any, ...]
_SAME = None, TERMS.text, None, "worker", TERMS.timeout, None, None  # the rest of a new row


class FloorMiddleware:
    """On SQLite. It gathers and commits on the server's loop, as semel does on a fast disk."""

    def __init__(self, app: Any, url: str) -> None:
        self._app, self._host = app, Host()
        self._ledger = Ledger(url, self._host)
        self._begun: list[Row] = []
        self._results: list[Row] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._last_size = 0

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await self._ledger.open(create=True)
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        request, id, head = await receive(), self._host.new_id(), None
        key = dict(scope["headers"])[b"idempotency-key"].decode()
        fingerprint = sha256(scope["raw_path"] + request["body"]).hexdigest()
        await self._write(self._begun, (id, "bench", ACTION, key, None, fingerprint, *_SAME))

        async def receive_again() -> Any:
            return request

        async def hold_back(message: Any) -> None:
            nonlocal head
            if head is None:
                head = message
                return
            await self._write(self._results, (id, None, f"{head}{message['body']}"))
            await send(head)
            await send(message)

        await self._app(scope, receive_again, hold_back)

    def _write(self, rows: list[Row], row: Row) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._gather, writer._GATHERING_TURNS)
        rows.append(row)
        self._waiting.append(written := loop.create_future())
        return written

    def _gather(self, turns: int) -> None:
        if turns and len(self._waiting) < self._last_size:
            asyncio.get_running_loop().call_soon(self._gather, turns - 1)
        else:
            self._commit()

    def _commit(self) -> None:
        self._last_size = len(self._waiting)
        run_inline(self._ledger.database.write(self._run_statements))
        for written in self._waiting:
            written.set_result(None)
        self._begun, self._results, self._waiting = [], [], []

    async def _run_statements(self, tx: Tx) -> None:
        begun, results = Batch(fast_statements._GIVEN, self._begun), Batch(RESULTS, self._results)
        now = time.time()
        written = await tx.run(fast_statements._SUCCEED, now, now, batch=results)
        written += await tx.run(fast_statements._ACCEPT, now, batch=begun)
        assert written == len(self._waiting)
