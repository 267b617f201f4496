"""A worker has room for only so many passes, which must cost no needless replay and no deadlock."""

import asyncio
from collections import Counter

import pytest

import semel
from semel.app import binding_of
from semel.runtime import idling, room
from tests.support.waiting import eventually, reaches

PLACES = 8


@pytest.fixture(autouse=True)
def _little_room(monkeypatch):
    monkeypatch.setattr(room, "WORKFLOWS_IN_MEMORY", PLACES)
    monkeypatch.setattr(idling, "LOOK_SECONDS", 0.01)


def many(count):
    return {str(number): {} for number in range(count)}


@pytest.mark.parametrize(("slots", "limit"), [(1, {}), (64, {"concurrency": 1})])
async def test_steps_that_queue_do_not_replay_their_workflows(sqlite_url, slots, limit):
    app, passes = semel.App("shop", url=sqlite_url, concurrency=slots), Counter()

    @app.action(**limit)
    async def step(ctx) -> None:
        await asyncio.sleep(0.005)

    @app.workflow
    async def steps(ctx) -> None:
        passes[ctx.key] += 1
        assert binding_of(app).engine.worker.room.taken <= PLACES
        for name in "abc":
            await step.once(ctx.child_key(name)).run()

    async with app:
        await app.submit_many(steps, many(3 * PLACES))
        await app.drain()
        assert len(await app.list(action=steps, state="succeeded")) == 3 * PLACES
    assert set(passes.values()) == {1}


@pytest.mark.parametrize("recursive", [False, True])
async def test_parents_that_wait_with_a_limit_leave_places_for_their_children(app, recursive):
    passes = Counter()

    @app.workflow
    async def inner(ctx, depth: int = 0) -> None: ...

    @app.workflow
    async def outer(ctx, depth: int = 0) -> None:
        passes[ctx.key] += 1
        if not depth:
            child = outer if recursive else inner
            await child.once(ctx.child_key("child"), wait=60).run(depth=1)

    async with app:
        found = await app.submit_many(outer, many(3 * PLACES))
        states = {(await app.wait(command.id)).state for command in found}
    assert states == {"succeeded"}
    assert recursive or set(passes.values()) == {1}


async def test_a_wait_with_a_limit_ends_on_time_though_its_pass_was_parked(app, bank):
    @app.workflow
    async def both(ctx) -> str:
        async def impatient():
            with pytest.raises(semel.StillRunning):
                await bank.act.once(ctx.child_key("a"), delay="1h", wait=0.3).run(what="a")
            await both.signal(ctx.key, "gave up", "in time", id="1")

        return (await asyncio.gather(impatient(), ctx.receive("gave up")))[1]

    async with app:
        assert await both.once("k").run() == "in time"


@pytest.mark.parametrize("newcomer", ["another workflow", "a higher priority"])
async def test_workflows_whose_steps_are_stuck_make_way(sqlite_url, newcomer):
    app = semel.App("shop", url=sqlite_url)

    @app.action
    async def step(ctx) -> None: ...

    async def handler(ctx) -> None:
        if ctx.key != "new":
            await step.once(ctx.child_key("a")).run()

    stuck, other = app.workflow(name="stuck")(handler), app.workflow(name="other")(handler)
    async with app:
        await app.pause(step)
        await app.submit_many(stuck, many(PLACES))
        await eventually(lambda: _count(app, step, PLACES))
        call = (
            other.once("new") if newcomer == "another workflow" else stuck.once("new", priority=1)
        )
        command = await call.submit()
        await reaches(app, command.action, "new", "succeeded")


async def _count(app, action, count):
    return len(await app.list(action=action)) == count


async def test_workflows_whose_steps_wait_for_their_time_make_way_for_their_like(sqlite_url):
    app = semel.App("shop", url=sqlite_url)

    @app.action
    async def step(ctx) -> None: ...

    @app.workflow
    async def later(ctx) -> None:
        await step.once(ctx.child_key("a"), delay=59).run()

    async with app:
        await app.submit_many(later, many(3 * PLACES))
        await eventually(lambda: _count(app, step, 3 * PLACES), seconds=30)
