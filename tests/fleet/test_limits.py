"""`concurrency`, `rate` and pauses hold across workers, and hold back no other action."""

import asyncio
import contextlib
import subprocess
import sys
import time

import pytest

import semel
from tests.support.waiting import eventually, reaches


def keys(count, prefix="k"):
    return {f"{prefix}{number}": {} for number in range(count)}


@contextlib.asynccontextmanager
async def workers(url, count, handler, **options):
    """Yields the first of several workers that serve one action, and the action on each."""
    apps = [semel.App("shop", url=url) for _ in range(count)]
    actions = [app.action(**options)(handler) for app in apps]
    async with contextlib.AsyncExitStack() as stack:
        for app in apps:
            await stack.enter_async_context(app)
        yield apps[0], actions


async def test_concurrency_is_shared_by_all_workers_and_callers(url):
    inside, peaks, gate = set(), [], asyncio.Event()

    async def export(ctx) -> None:
        inside.add(ctx.key)
        peaks.append(len(inside))
        await gate.wait()
        await asyncio.sleep(0.002)
        inside.remove(ctx.key)

    async with workers(url, 3, export, concurrency=4) as (_, actions):
        calls = asyncio.gather(*(actions[n % 3].once(f"k{n}").run() for n in range(60)))
        await eventually(lambda: len(inside) >= 4)
        gate.set()
        await calls
    assert (len(peaks), max(peaks)) == (60, 4)


async def test_rate_is_shared_by_all_workers(url):
    arrivals = []

    async def post(ctx) -> None:
        arrivals.append(time.time())

    async with workers(url, 3, post, rate="5/200ms") as (app, _):
        commands = [await app.wait(c.id) for c in await app.submit_many("post", keys(22))]
    # A start is counted between its begin and its arrival, so no stall can shrink these gaps.
    begins = sorted(command.attempts[0].began_at.timestamp() for command in commands)
    gaps = [fifth_next - begin for begin, fifth_next in zip(begins, arrivals[5:], strict=False)]
    assert len(gaps) == 17
    assert min(gaps) >= 0.199


async def test_a_spent_rate_outlives_a_restart_and_starves_nobody(app):
    posted = []

    @app.action(rate="3/h")
    async def post(ctx) -> None:
        posted.append(ctx.key)

    @app.action
    async def other(ctx) -> None: ...

    async with app:
        await app.submit_many(post, keys(500))
        await eventually(lambda: len(posted) >= 3)
    async with app:
        for command in await app.submit_many(other, keys(100)):
            await app.wait(command.id)
    assert sorted(posted) == ["k0", "k1", "k2"]


async def test_an_action_at_its_concurrency_leaves_the_other_slots_free(url):
    app, gate = semel.App("shop", url=url, concurrency=2), asyncio.Event()

    @app.action(concurrency=1, timeout=100)
    async def slow(ctx) -> None:
        await gate.wait()

    @app.action
    async def quick(ctx) -> None: ...

    async with app:
        await app.submit_many(slow, keys(300))
        for command in await app.submit_many(quick, keys(20)):
            await app.wait(command.id)
        assert len(await app.list(action=slow, state="pending", limit=1000)) == 299
        gate.set()


@pytest.mark.parametrize("count", [2, 3])
async def test_actions_take_turns_at_one_slot(url, count):
    app, order = semel.App("shop", url=url, concurrency=1), []

    async def work(ctx) -> None:
        order.append(ctx.key[0])
        await asyncio.sleep(0.001)

    names = "abc"[:count]
    async with app.open(work=False):
        for name in names:
            await app.submit_many(app.action(name=name)(work), keys(10, name))
    async with app:
        await app.drain()
    turns = [set(order[start : start + count]) for start in range(0, 10 * count, count)]
    assert turns == [set(names)] * 10


async def test_busy_callers_do_not_starve_a_submitted_command(url):
    app, done = semel.App("shop", url=url, concurrency=2), asyncio.Event()

    @app.action
    async def work(ctx) -> None:
        if ctx.key == "submitted":
            done.set()

    async def keep_calling(name):
        for number in range(100_000):
            await work.once(f"{name}{number}").run()
            if done.is_set():
                return

    async with app:
        callers = asyncio.gather(*map(keep_calling, "ab"))
        await reaches(app, work, "a5", "succeeded")
        await work.once("submitted").submit()
        await callers
    assert done.is_set()


async def test_a_pause_binds_every_worker_until_resumed(url):
    sent = []

    async def send(ctx) -> None:
        sent.append(ctx.key)

    operator = semel.App("shop", url=url)  # has none of the code
    async with workers(url, 2, send) as (app, actions), operator.open(work=False):
        await operator.pause("send", actor="ops", note="the target is down")
        await actions[0].once("submitted").submit()
        with pytest.raises(semel.StillRunning) as waiting:
            await actions[1].once("run", wait=0.05).run()
        await app.drain()
        assert (sent, waiting.value.command.state) == ([], "pending")

        await operator.resume("send")
        await app.drain()
    assert sorted(sent) == ["run", "submitted"]


async def test_a_pause_lets_a_running_command_finish_and_outlives_a_restart(app):
    sent, gate = [], asyncio.Event()

    @app.action
    async def send(ctx) -> None:
        sent.append(ctx.key)
        await gate.wait()

    async with app:
        running = await send.once("running").submit()
        await eventually(lambda: sent)
        await app.pause(send)
        gate.set()
        assert (await app.wait(running.id)).state == "succeeded"
    async with app:
        await send.once("later").submit()
        await app.drain()
    assert sent == ["running"]


async def test_pausing_a_misspelt_name_is_refused(app):
    @app.action
    async def payout(ctx) -> None: ...

    async with app:
        with pytest.raises(semel.Error, match="payout"):
            await app.pause("payuot")


async def test_pause_after_stops_the_fleet_at_exactly_that_many_doubts(url):
    sent, broken = [], [True]

    async def send(ctx) -> None:
        sent.append(ctx.key)
        if broken:
            raise ConnectionResetError

    async with workers(url, 3, send, pause_after=3, concurrency=1) as (app, _):
        await app.submit_many("send", keys(12))
        await app.drain()
        assert len(sent) == len(await app.list(state="in_doubt")) == 3

        broken.clear()
        await app.resume("send")
        await app.drain()
        assert len(await app.list(state="succeeded")) == 9
    assert sorted(sent) == sorted(keys(12))


async def test_pause_after_counts_only_unknown_outcomes_in_a_row(app):
    @app.action(pause_after=2)
    async def send(ctx, then: str) -> None:
        if then != "return":
            raise {"lose": ConnectionResetError(), "refuse": semel.Refused("no")}[then]

    async def state_after(key, then):
        await send.once(key).submit(then=then)
        await app.drain()
        return (await app.get(send, key)).state

    async with app:
        story = ["lose", "return", "lose", "refuse", "lose", "lose", "return"]
        states = [await state_after(str(number), then) for number, then in enumerate(story)]
        assert states[-3:] == ["in_doubt", "in_doubt", "pending"]
        await app.cancel((await app.get(send, "6")).id)

        await app.resume(send)  # the count starts again
        assert await state_after("7", "lose") == "in_doubt"
        assert await state_after("8", "return") == "succeeded"


async def test_pause_and_resume_from_the_command_line(app, url):
    sent = []

    @app.action
    async def send(ctx) -> None:
        sent.append(ctx.key)

    async def semel_command(*words):
        command = [sys.executable, "-m", "semel", *words, "--url", url]
        await asyncio.to_thread(subprocess.run, command, check=True)

    async with app:
        await semel_command("pause", "send")
        command = await send.once("k").submit()
        await app.drain()
        assert sent == []
        await semel_command("resume", "send")
        await app.wait(command.id)
    assert sent == ["k"]
