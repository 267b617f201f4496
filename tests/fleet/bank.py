"""A stand-in for a target that neither deduplicates nor forgets, and an app that pays through it.

The bank is a folder of append-only files, so that any process can act on it and none can undo.
"""

import os
import time
from collections import Counter
from pathlib import Path

import semel
from tests.support.waiting import eventually_sync


class Bank:
    def __init__(self, folder):
        self.folder = Path(folder)

    def write(self, book, key):
        with (self.folder / book).open("a") as file:
            file.write(f"{key} {os.getpid()}\n")

    def read(self, book):
        """Each line's key, and the process that wrote it."""
        path = self.folder / book
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [(key, int(process)) for key, process in map(str.split, lines)]

    def effects(self):
        return Counter(key for key, _ in self.read("effects"))

    def waiting(self):
        return [key for key, _ in self.read("waiting")]

    def wait_at_gate(self, key):
        self.write("waiting", key)
        eventually_sync((self.folder / "gate").exists, 300)

    def open_gate(self):
        (self.folder / "gate").touch()


def build(bank, url, *, stall=None, timeout=100, trust=None, extra=(), hook=False, **options):
    """`stall` is where handlers wait for the gate. With `trust`, payouts have a check."""
    app = semel.App("shop", url=url, **options)

    def reach(point, ctx):
        if stall == point:
            bank.wait_at_gate(ctx.key)

    def payout(ctx, lose_reply: bool = False) -> str:
        reach("before", ctx)
        bank.write("effects", ctx.key)
        time.sleep(0.003)  # the reply's way back, where a fault does most harm
        reach("after", ctx)
        if lose_reply:
            raise ConnectionResetError
        return f"receipt-{ctx.key}"

    pay = app.action(timeout=timeout)(payout)
    for name in extra:
        app.action(name=name, timeout=timeout)(payout)

    @app.action(prepares=True, timeout=timeout)
    def prepared(ctx) -> None:
        reach("before", ctx)
        with ctx.irreversible():
            bank.write("effects", ctx.key)
        reach("after", ctx)

    @app.workflow(max_attempts=1)
    async def three(ctx) -> list[str]:
        receipts = []
        for name in "abc":
            receipts.append(await pay.once(ctx.child_key(name)).run())
            reach(f"child {name}", ctx)
        return receipts

    if trust is not None:

        @pay.check(trust_absence_after=trust)
        def find(ctx, lose_reply: bool = False):
            reach("check", ctx)
            found = ctx.key in bank.effects()
            return semel.Happened(f"receipt-{ctx.key}") if found else semel.DidNotHappen()

    if hook:

        @pay.on("in_doubt")
        def page(ctx, command):
            reach("hook", ctx)
            bank.write("pages", command.key)

    return app


async def submit(app, key, action="payout", **args):
    return (await app.submit_many(action, {key: args}))[0]
