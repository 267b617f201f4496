"""The program that the crash tests run and kill: `program.py SCENE URL STATEMENT [ARGUMENT…]`.

A statement file stands in for the target. Each effect is one line, appended in one system call.
"""

import asyncio
import os
import random
import resource
import signal
import sys
from pathlib import Path

import semel

FOR_EVER = "10d"  # a lease or a timeout that no test could wait out


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def shop(url, statement, *, checked=False, fatal_key=None, lease=FOR_EVER, **options):
    app = semel.App("shop", url=url, lease=lease, concurrency=16)

    @app.action(**{"timeout": FOR_EVER, "backoff": 0, "max_attempts": 1_000, **options})
    async def pay(ctx, padding: str = "") -> str:
        await asyncio.sleep(random.random() / 200)
        async with ctx.irreversible():
            if ctx.key.endswith("7"):
                raise semel.Refused("account closed")
            with open(statement, "a") as file:
                file.write(f"{ctx.key}\n")
            if ctx.key == fatal_key:
                os.kill(os.getpid(), signal.SIGKILL)
            await asyncio.sleep(random.random() / 200)
        return f"paid-{ctx.key}"

    if checked:
        # A dead process appends nothing more, so a "no" is true at once.
        @pay.check(trust_absence_after=0)
        async def find(ctx, padding):
            found = ctx.key in Path(statement).read_text().split()
            return semel.Happened(f"paid-{ctx.key}") if found else semel.DidNotHappen()

    return app, pay


async def pay_all(app, pay, keys):
    async def caller():
        while keys:
            key = keys.pop()
            try:
                if key.endswith("0"):
                    await pay.once(key).submit()
                    say(key, "accepted")
                else:
                    say(key, await pay.once(key).run())
            except semel.Error as error:
                say(key, type(error).__name__)

    async with app:
        say("open", "yes")
        await asyncio.gather(*(caller() for _ in range(32)))
        await app.drain()


def load(url, statement, kind, prefix, count):
    app, pay = shop(url, statement, checked=kind == "checked", prepares=kind == "prepares")
    keys = [f"{prefix}{n}" for n in range(int(count))]
    random.shuffle(keys)
    sys.stdin.readline()  # so that several can start together
    asyncio.run(pay_all(app, pay, keys))


def die_after_the_effect(url, statement, *flags):
    app, pay = shop(url, statement, fatal_key="k", approval="approval" in flags)
    with app:
        command = pay.once("k").submit_sync()
        if command.state == "held":
            app.sync.approve(command.id)
        app.sync.wait(command.id)


def exit_at_once(url, statement):
    asyncio.run(pay_all(*shop(url, statement), [f"k{n}" for n in range(1, 7)]))
    os._exit(0)


def fork_while_working(url, statement):
    app, pay = shop(url, statement)
    with app:
        pay.once("before").run_sync()
        children = []
        for n in range(3):
            if not (child := os.fork()):
                pay.once(f"lazy{n}").run_sync()  # served by the parent
                with app:
                    for key in ("before", "shared", f"own{n}"):
                        pay.once(key).run_sync()
                sys.exit(0)  # which unwinds through the parent's `with`
            children.append(child)
            pay.once(f"parent{n}").run_sync()
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 3
        pay.once("after").run_sync()


def die_and_leave_a_child(url, statement):
    app, pay = shop(url, statement, fatal_key="k")
    with app:
        if not os.fork():
            sys.stdin.read()
            os._exit(0)
        pay.once("k").run_sync()


def fill_the_disk(url, statement):
    """A limit on file size stands in for a full disk: the kernel refuses the write either way."""
    semel.store.writer.PATIENCE_SECONDS = 0.3
    app, pay = shop(url, statement)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with app.open(work=False):
        pay.once("earlier").submit_sync()
    with app:
        app.sync.drain()
        resource.setrlimit(resource.RLIMIT_FSIZE, (4_096, usual[1]))
        for call in (pay.once("ran").run_sync, pay.once("submitted").submit_sync):
            try:
                call("x" * 10_000)
            except semel.Unavailable:
                say(call.__name__, ",".join(Path(statement).read_text().split()))
        semel.store.writer.PATIENCE_SECONDS = 60
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        for key in ("ran", "submitted"):
            pay.once(key).run_sync("x" * 10_000)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
