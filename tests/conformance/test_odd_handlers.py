"""Handlers that end while part of them goes on, or that try to end the process."""

import asyncio
import contextlib
import sys
import threading

import pytest

import semel
from tests.support.scripted import connect
from tests.support.waiting import eventually, reaches


@contextlib.contextmanager
def holding_the_ledger(url):
    with connect(url) as connection:
        connection.execute("BEGIN")
        connection.execute("UPDATE semel_commands SET lines = lines")
        yield
        connection.execute("ROLLBACK")


@pytest.mark.parametrize(("error", "effects"), [(semel.Refused(), 0), (OSError(), 1)])
async def test_a_task_cannot_enter_its_effect_after_the_handler_has_raised(
    app, url, error, effects
):
    acted, tasks, started, go = [], [], asyncio.Event(), asyncio.Event()

    @app.action(prepares=True, backoff=0)
    async def pay(ctx) -> None:
        async def act():
            async with ctx.irreversible():
                acted.append(ctx.attempt)

        async def fail():
            raise error

        if ctx.attempt > 1:
            return await act()
        started.set()
        await go.wait()
        tasks.extend([asyncio.current_task(), asyncio.create_task(act())])
        await asyncio.gather(tasks[1], fail())

    async with app:
        command = await pay.once("k").submit()
        await started.wait()
        with holding_the_ledger(url):
            go.set()
            await eventually(lambda: tasks and tasks[0].done())
        await asyncio.gather(tasks[1], return_exceptions=True)
        assert (await app.wait(command.id)).state == ("succeeded" if effects else "failed")
    assert len(acted) == effects


@pytest.mark.parametrize("cancels", [False, True])
async def test_a_refusal_beside_an_effect_under_way_is_a_doubt(app, cancels):
    @app.action(prepares=True)
    async def pay(ctx) -> None:
        async def act():
            async with ctx.irreversible():
                sent.set()
                await answered.wait()

        task = asyncio.create_task(act())
        await sent.wait()
        if cancels:
            task.cancel()
            await asyncio.wait([task])
        raise semel.Refused("the other half failed")

    sent, answered = asyncio.Event(), asyncio.Event()
    async with app:
        with pytest.raises(semel.InDoubt):
            await pay.once("k").run()
        answered.set()


async def test_two_tasks_cannot_both_enter(app):
    acted = []

    @app.action(prepares=True)
    async def pay(ctx) -> None:
        async def act():
            async with ctx.irreversible():
                acted.append(1)

        await asyncio.gather(act(), act(), return_exceptions=True)

    async with app:
        await pay.once("k").run()
    assert acted == [1]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("how", ["plain", "async", "gathered"])
def test_a_handler_that_exits_leaves_a_doubt_and_the_app_at_work(app, how, error):
    def plain(ctx) -> None:
        raise error

    async def direct(ctx) -> None:
        raise error

    async def gathered(ctx) -> None:
        await asyncio.gather(direct(ctx))

    leave = app.action({"plain": plain, "async": direct, "gathered": gathered}[how])
    pay = app.action(name="pay")(lambda ctx: sys.platform)
    with app:
        with pytest.raises(semel.InDoubt, match=error.__name__):
            leave.once("k", wait=20).run_sync()
        assert pay.once("k", wait=20).run_sync() == sys.platform


async def test_a_thread_stays_live_when_its_task_is_cancelled(app):
    inside, go, calls = threading.Event(), threading.Event(), []

    @app.action(idempotent=True, backoff=0)
    def pay(ctx) -> str:
        calls.append(ctx.attempt)
        inside.set()
        go.wait(60)
        return "paid"

    async with app:
        await pay.once("k").submit()
        await eventually(inside.is_set)
        (task,) = app._binding.engine.worker.running.values()
        task.cancel()
        await asyncio.wait([task])
        await app._binding.engine.ledger.flush(60)
        go.set()
        command = await reaches(app, pay, "k", "succeeded")
    assert (calls, [attempt.outcome for attempt in command.attempts]) == ([1], ["happened"])
