"""The example door, which also tries the executor's way of running a callable in place."""

import asyncio
import contextvars
import runpy
import threading

import pytest

import semel
from semel import kernel
from semel.runtime.observing import at_work_on
from semel.store.extensions import EXTENSIONS
from tests.docs.pages import ROOT
from tests.support.scripted import for_ever
from tests.support.waiting import reaches

basket = contextvars.ContextVar("basket")


@pytest.fixture
async def vouchers(app):
    before = list(EXTENSIONS)
    door = runpy.run_path(ROOT / "examples/voucher_door.py")
    vouchers = door["Vouchers"](app)
    assert app._registry.services[door["VOUCHERS"]] is vouchers
    try:
        async with app:
            await vouchers.issue("A", 2500)
            await vouchers.issue("B", 100)
            yield vouchers
    finally:
        EXTENSIONS[:] = before


async def test_one_of_many_callers_spends_it_in_its_own_task(vouchers):
    credited = []

    async def caller(name):
        async def credit(ctx, cents):
            credited.append((basket.get() == name, asyncio.current_task() is task, cents))
            return "credited"

        basket.set(name)
        task = asyncio.current_task()
        await vouchers.spend("A", credit)
        assert at_work_on.get() is None

    await asyncio.gather(*map(caller, range(10)))
    again = await vouchers.spend("A", None)
    assert (again.state, again.result, again.replayed) == ("succeeded", "credited", True)
    assert (credited, await vouchers.unspent()) == ([(True, True, 2500)], ["B"])


async def test_a_repeat_tries_again_only_after_nothing_happened(app, vouchers):
    errors, calls = [semel.Retry("busy"), ConnectionResetError()], []

    async def credit(ctx, cents):
        calls.append(ctx.token)
        raise errors.pop(0)

    states = [(await vouchers.spend("A", credit)).state for _ in range(3)]
    assert (states, calls) == (["pending", "in_doubt", "in_doubt"], [calls[0]] * 2)
    assert await vouchers.unspent() == ["A", "B"]
    await app.resolve((await app.get("voucher.spend", "A")).id, semel.Happened("found"))
    assert await vouchers.unspent() == ["B"]


async def test_a_caller_that_is_cancelled_leaves_a_doubt(app, vouchers):
    inside = asyncio.Event()

    async def credit(ctx, cents):
        inside.set()
        await for_ever()

    caller = asyncio.create_task(vouchers.spend("A", credit))
    await inside.wait()
    caller.cancel()
    with pytest.raises(asyncio.CancelledError):
        await caller
    await reaches(app, "voucher.spend", "A", "in_doubt")


@pytest.mark.parametrize("when", ["before the answer", "with the answer"])
async def test_a_caller_that_is_cancelled_as_it_begins_leaves_the_key_free(
    app, vouchers, monkeypatch, when
):
    worker, calls = app._binding.engine.worker, []
    admit = worker.admit

    async def credit(ctx, cents):
        calls.append(cents)
        return "credited"

    def cancelling(*args):
        if when == "before the answer":
            caller.cancel()
        else:
            asyncio.get_running_loop().call_soon(caller.cancel)
        return admit(*args)

    with monkeypatch.context() as patch:
        patch.setattr(worker, "admit", cancelling)
        caller = asyncio.create_task(vouchers.spend("A", credit))
        with pytest.raises(asyncio.CancelledError):
            await caller
    assert all(attempt.reported for attempt in worker.running)
    await reaches(app, "voucher.spend", "A", "pending")
    assert ((await vouchers.spend("A", credit)).state, calls) == ("succeeded", [2500])


def work_for(engine, **options):
    action = kernel.Definition("here", lambda ctx: None, kernel.declare("here", options))
    request = kernel.Request(action, "k")
    return kernel.in_place.Work(action, request.draft(engine, request.encode((), {})[0]))


async def test_the_deadline_ends_the_callable_and_not_its_caller(app):
    async def hang(ctx):
        app._binding.engine.worker.pass_deadline(kernel.context_state(ctx).attempt)
        await for_ever()

    async with app:
        engine = app._binding.engine
        record = await kernel.in_place.run(engine.worker, work_for(engine), hang)
    assert (record.state, asyncio.current_task().cancelling()) == ("in_doubt", 0)
    assert "timeout" in record.reason


def test_a_plain_callable_runs_on_its_callers_thread(app):
    threads = []
    with app:
        engine = app._binding.engine
        for _ in range(2):
            record = kernel.in_place.run_sync(
                engine.worker, work_for(engine), lambda ctx: threads.append(threading.get_ident())
            )
    assert (record.state, threads) == ("succeeded", [threading.get_ident()])
