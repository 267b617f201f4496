"""A lane runs its commands one at a time, in order of acceptance, across actions and workers."""

import asyncio
import contextlib
from collections import Counter, defaultdict

import pytest

import semel
from tests.support.waiting import reaches


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(app, sent):
    return declare_send(app, sent)


def declare_send(app, sent, **options):
    @app.action(**options)
    async def send(ctx, then: str = "return") -> str:
        sent.append(ctx.key)
        if then == "lose the reply":
            raise ConnectionResetError
        if then == "refuse":
            raise semel.Refused("no such address")
        if then == "retry" and ctx.attempt < 3:
            raise semel.Retry("busy", after=0.02)
        return ctx.key

    return send


async def test_order_holds_across_actions_and_workers(url):
    order, inside, overlaps = defaultdict(list), Counter(), []

    async def step(ctx, lane: str, number: int) -> None:
        inside[lane] += 1
        overlaps.append(inside[lane])
        await asyncio.sleep(0.002)
        order[lane].append(number)
        inside[lane] -= 1

    # Neither worker has both actions, so each lane has to pass from one to the other.
    first, second = semel.App("shop", url=url), semel.App("shop", url=url)
    actions = [first.action(name="even")(step), second.action(name="odd")(step)]

    async def feed(lane):
        for number in range(12):
            call = actions[number % 2].once(f"{lane}{number}", lane=lane)
            last = await call.submit(lane=lane, number=number)
        await second.wait(last.id)

    async with first, second:
        await asyncio.gather(*map(feed, "abcde"))
    assert order == {lane: list(range(12)) for lane in "abcde"}
    assert set(overlaps) == {1}


async def test_racing_submitters_never_leave_a_lane_without_a_head(url, sent):
    apps = [semel.App("shop", url=url) for _ in range(3)]
    actions = [declare_send(app, sent) for app in apps]

    async def feed(number, action):
        for step in range(15):
            await action.once(f"{number}-{step}", lane="one").run()

    async with contextlib.AsyncExitStack() as stack:
        for app in apps:
            await stack.enter_async_context(app)
        await asyncio.gather(*(feed(*pair) for pair in enumerate(actions)))
    assert len(sent) == len(set(sent)) == 45


@pytest.mark.parametrize("verdict", [semel.Happened("found"), semel.DidNotHappen()], ids=repr)
async def test_a_doubtful_head_blocks_its_lane_and_no_other(app, send, sent, verdict):
    async with app:
        head = await send.once("head", lane="a").submit(then="lose the reply")
        await app.submit_many(send, {f"behind-{n:03}": {} for n in range(200)}, lane="a")
        await reaches(app, send, "head", "in_doubt")
        await send.once("other lane", lane="b").run()
        await send.once("no lane").run()
        await app.drain()
        assert sent == ["head", "other lane", "no lane"]

        await app.resolve(head.id, verdict)
        await reaches(app, send, "behind-002", "succeeded")
    assert sent[3:6] == ["behind-000", "behind-001", "behind-002"]


async def test_an_ignored_doubt_frees_its_lane_and_stays_in_doubt(app, sent):
    send = declare_send(app, sent, doubt="ignore")
    async with app:
        await send.once("head", lane="a").submit(then="lose the reply")
        assert await send.once("next", lane="a").run() == "next"
        with pytest.raises(semel.InDoubt):
            await send.once("head").run(then="lose the reply")
    assert sent == ["head", "next"]


async def test_a_head_keeps_its_place_between_retries_and_gives_it_up_on_failing(app, send, sent):
    async with app:
        await send.once("retried", lane="a").submit(then="retry")
        await send.once("refused", lane="a").submit(then="refuse")
        await send.once("last", lane="a").run()
    assert sent == ["retried"] * 3 + ["refused", "last"]


async def test_a_delayed_head_blocks_until_it_is_cancelled(app, send, sent):
    async with app:
        head = await send.once("head", lane="a", delay="1h").submit()
        middle = await send.once("middle", lane="a").submit()
        last = await send.once("last", lane="a").submit()
        await app.cancel(middle.id)
        await app.drain()
        assert sent == []
        await app.cancel(head.id)
        await app.wait(last.id)
    assert sent == ["last"]


async def test_a_held_head_blocks_until_it_is_approved(app, send, sent):
    guarded = declare_send(app, sent, name="guarded", approval=True)
    async with app:
        head = await guarded.once("head", lane="a").submit()
        last = await send.once("last", lane="a").submit()
        await app.drain()
        assert sent == []
        await app.approve(head.id)
        await app.wait(last.id)
    assert sent == ["head", "last"]


async def test_start_within_passes_while_queued(app, send, sent):
    async with app:
        await send.once("head", lane="a", delay="1h").submit()
        with pytest.raises(semel.Cancelled, match="start_within"):
            await send.once("stale", lane="a", start_within=0.05).run()
    assert sent == []


async def test_a_retried_command_waits_for_the_present_head(app, send, sent):
    async with app:
        old = await send.once("old", lane="a").submit(then="refuse")
        await send.once("head", lane="a").submit(then="lose the reply")
        head = await reaches(app, send, "head", "in_doubt")
        await app.retry(old.id, args={"then": "return"})
        await app.drain()
        assert sent == ["old", "head"]
        await app.resolve(head.id, semel.Happened("head"))
        assert (await app.wait(old.id)).state == "succeeded"
    assert sent == ["old", "head", "old"]


async def test_two_apps_do_not_share_a_lane(app, send, sent, url):
    other = semel.App("warehouse", url=url)
    theirs = declare_send(other, sent)
    async with app, other:
        await send.once("ours", lane="a", delay="1h").submit()
        await theirs.once("theirs", lane="a").run()
    assert sent == ["theirs"]
