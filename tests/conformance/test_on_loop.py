"""Awaiting work on another thread's loop, as every read of the ledger does."""

import asyncio
import threading

import pytest

from semel.host import Host
from semel.loops import on_loop


@pytest.fixture
def other():
    side = Host().side_loop("other")
    yield side.loop
    side.stop()


async def test_the_result_or_the_error_comes_back(other):
    async def where():
        return asyncio.get_running_loop()

    async def fail():
        raise LookupError("there")

    assert await on_loop(other, where()) is other
    with pytest.raises(LookupError, match="there"):
        await on_loop(other, fail())


async def test_cancelling_the_caller_cancels_the_work(other):
    began, ended = threading.Event(), threading.Event()

    async def work():
        began.set()
        try:
            await asyncio.Future()
        finally:
            ended.set()

    caller = asyncio.create_task(on_loop(other, work()))
    assert await asyncio.to_thread(began.wait, 30)
    caller.cancel()
    with pytest.raises(asyncio.CancelledError):
        await caller
    assert await asyncio.to_thread(ended.wait, 30)


async def test_cancelling_the_work_cancels_the_caller(other):
    async def work():
        asyncio.current_task().cancel()
        await asyncio.Future()

    with pytest.raises(asyncio.CancelledError):
        await on_loop(other, work())
