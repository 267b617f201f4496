"""The app that the shutdown tests run. Its effects and cues are files in the working folder."""

import asyncio
import contextlib
import os
import threading
from pathlib import Path

import semel


async def lifespan():
    if os.environ.get("LIFESPAN") == "never opens":
        mark("lifespan.entering")
        threading.Event().wait()
    yield
    if how := os.environ.get("LIFESPAN"):
        mark("lifespan.leaving")
        try:
            await cue("never") if how == "hangs" else threading.Event().wait()
        finally:
            mark("lifespan.cancelled")


# A lease so long that only an orderly leaving can end it within a test.
app = semel.App("stopping", lease=600, lifespan=lifespan)


def mark(name):
    with Path(name).open("a") as file:
        file.write("x")


async def cue(name):
    while not Path(name).exists():
        await asyncio.sleep(0.01)


@app.action
async def quick(ctx) -> str:
    mark(f"{ctx.key}.effect")
    return "done"


@app.action(timeout=600)
async def until_told(ctx) -> str:
    mark(f"{ctx.key}.effect")
    await cue(f"{ctx.key}.finish")
    return "done"


@app.action(timeout=600)
async def until_writes_are_refused(ctx) -> str:
    mark(f"{ctx.key}.effect")
    with contextlib.suppress(semel.ShuttingDown):
        while True:
            await quick.once("later", delay="1d").submit()
            await asyncio.sleep(0.02)
    assert await app.get("quick", "later") is not None
    return "a write was refused, and a read was not"


@app.action(timeout=600, prepares=True)
async def preparing(ctx) -> None:
    mark(f"{ctx.key}.prepared")
    await cue("never")
    async with ctx.irreversible():
        mark(f"{ctx.key}.effect")


@app.action(timeout=600)
async def hung(ctx) -> None:
    mark(f"{ctx.key}.effect")
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await cue("never")


@app.action(timeout=600)
def hung_thread(ctx) -> None:
    mark(f"{ctx.key}.effect")
    threading.Event().wait()


@app.action(timeout=600)
async def hung_call(ctx) -> None:
    mark(f"{ctx.key}.effect")
    await asyncio.to_thread(threading.Event().wait)
