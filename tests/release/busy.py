"""A program on public names only. As a script, it is killed with work under way at each door."""

import asyncio
import hmac
import os
import signal
import sqlite3
import sys
from pathlib import Path

import httpx

import semel
from semel.inbox import GitHub
from semel.web import IdempotencyMiddleware, create_api

CUT = ["called", "charge", "order/o/second", "inbox:pushes/m/second"]


class Busy:
    """Each effect is a line in `book`. If it `hangs`, those in `CUT` act and never answer."""

    def __init__(self, url, book, *, hangs):
        self.app = app = semel.App("shop", url=url)
        self.url, self.hanging = url, asyncio.Queue()

        async def act(name):
            with book.open("a") as file:
                print(name, file=file)
            if hangs and name in CUT:
                self.hanging.put_nowait(name)
                await asyncio.Event().wait()

        @app.action(timeout=3600)
        async def pay(ctx) -> None:
            await act(ctx.key)

        @pay.check
        async def find(ctx):
            return semel.Happened(None) if ctx.key in book.read_text().split() else None

        async def three_steps(ctx):
            for name in ("first", "second", "third"):
                await pay.once(ctx.child_key(name)).run()

        @app.workflow
        async def order(ctx) -> None:
            await three_steps(ctx)

        @app.inbox("pushes", source=GitHub("secret"))
        async def pushes(ctx, message):
            await three_steps(ctx)

        async def service(scope, receive, send):
            await act("charge")

        self.pay, self.order = pay, order
        self.middleware = IdempotencyMiddleware(service, ledger=app)

    async def charge(self):
        return await _post(self.middleware, "/charges", {"Idempotency-Key": "k"})

    async def deliver(self):
        signature = hmac.new(b"secret", b"{}", "sha256").hexdigest()
        headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": "m"}
        return await _post(create_api(self.app), "/inbox/pushes", headers)

    def submit_in_a_transaction(self):
        if self.url.startswith("sqlite"):
            connection = sqlite3.connect(self.url.removeprefix("sqlite:///"), timeout=60)
        else:
            import psycopg

            connection = psycopg.connect(self.url)
        with connection:
            self.pay.once("outbox", tx=connection, lane="l").submit_sync()


async def _post(application, path, headers):
    transport = httpx.ASGITransport(application)
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        return await client.post(path, content=b"{}", headers=headers)


async def _work_and_die(busy):
    async with busy.app, asyncio.TaskGroup() as tasks:
        await busy.pay.once("called", lane="l").submit()
        await asyncio.to_thread(busy.submit_in_a_transaction)  # it waits in the lane
        await busy.order.once("o").submit()
        (await busy.deliver()).raise_for_status()
        tasks.create_task(busy.charge())
        for _ in CUT:
            await busy.hanging.get()
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    asyncio.run(_work_and_die(Busy(sys.argv[1], Path(sys.argv[2]), hangs=True)))
