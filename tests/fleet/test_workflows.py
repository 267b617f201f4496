"""A workflow has no effect of its own, so it can always be run again from the top."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

import pytest

import semel
from tests.support.waiting import eventually, reaches


class Post:
    """A stand-in for a target, whose answer to each text can be arranged."""

    def __init__(self, app, **options):
        self.sent, self.errors, self.gates = [], {}, {}
        self.send = app.action(name="send", **options)(self._send)

    async def _send(self, ctx, text: str) -> str:
        error = self.errors.get(text)
        if not isinstance(error, semel.Refused):
            self.sent.append(text)
        if text in self.gates:
            await self.gates[text].wait()
        if error:
            raise error
        return text.upper()

    def child(self, ctx, text, **options):
        return self.send.once(ctx.child_key(text), **options).run(text=text)


@pytest.fixture
def post(app):
    return Post(app)


@pytest.fixture
def three(app, post):
    @app.workflow(max_attempts=1)
    async def three(ctx) -> list[str]:
        return [await post.child(ctx, text) for text in "abc"]

    return three


async def parked(app, command):
    async def there():
        found = await app.command(command.id)
        return found if found.state == "pending" and "Waiting" in (found.reason or "") else None

    return await eventually(there)


async def children(app, command):
    return await app.list(parent=command.id)


async def test_it_returns_its_result_and_replays(app, post, three):
    async with app:
        assert await three.once("k", actor="ops").run() == ["A", "B", "C"]
        assert await three.once("k").run() == ["A", "B", "C"]
        found = await children(app, await app.get(three, "k"))
    assert [(child.key, child.actor) for child in found] == [(f"three/k/{t}", "ops") for t in "abc"]
    assert post.sent == ["a", "b", "c"]


async def test_the_second_reply_is_lost(app, post, three):
    post.errors["b"] = ConnectionResetError()
    async with app:
        command = await three.once("k").submit()
        assert "'three/k/b', which is in doubt" in (await parked(app, command)).reason
        await app.drain()
        first, second = await children(app, command)
        assert (first.state, second.state, post.sent) == ("succeeded", "in_doubt", ["a", "b"])
    async with app:
        await app.resolve(second.id, semel.Happened("found"))
        assert (await app.wait(command.id)).result == ["A", "found", "C"]
    assert post.sent == ["a", "b", "c"]


async def test_a_check_that_settles_the_child_wakes_the_workflow(app, post, three):
    post.errors["b"] = ConnectionResetError()

    @post.send.check
    async def find(ctx, text: str):
        return semel.Happened("found")

    async with app:
        assert await three.once("k").run() == ["A", "found", "C"]
    assert post.sent == ["a", "b", "c"]


async def test_restarts_spend_no_attempt_and_finished_children_replay(app, post):
    passes = []

    @app.workflow(max_attempts=1)
    async def stalls(ctx) -> str:
        for number, text in enumerate("abc"):
            await post.child(ctx, text)
            if len(passes) == number:
                passes.append(text)
                await asyncio.Event().wait()
        return "done"

    for count in (1, 2, 3):
        async with app:
            await stalls.once("k").submit()
            await eventually(lambda count=count: len(passes) == count)
    async with app:
        assert await stalls.once("k").run() == "done"
    assert post.sent == ["a", "b", "c"]


async def test_it_holds_no_slot_and_has_no_deadline(url):
    app, deadlines = semel.App("shop", url=url, concurrency=1), []
    post = Post(app)

    @app.workflow
    async def inner(ctx) -> str:
        deadlines.append(ctx.deadline)
        return await post.child(ctx, "a")

    @app.workflow
    async def outer(ctx) -> str:
        return await inner.once(ctx.child_key("inner")).run()

    async with app:
        assert await asyncio.gather(*(outer.once(str(n)).run() for n in range(10))) == ["A"] * 10
    assert post.sent == ["a"] * 10
    assert min(deadlines) > datetime.now(UTC) + timedelta(days=36_500)


@pytest.mark.parametrize("caught", [Exception, BaseException])
async def test_a_doubt_cannot_be_caught(app, post, caught):
    post.errors["a"] = ConnectionResetError()

    @app.workflow
    async def stubborn(ctx) -> str:
        with contextlib.suppress(caught):
            return await post.child(ctx, "a")
        with contextlib.suppress(caught):
            await post.child(ctx, "fallback")
        return "went on regardless"

    async with app:
        command = await parked(app, await stubborn.once("k").submit())
        (child,) = await children(app, command)
        await app.resolve(child.id, semel.Happened("found"))
        assert (await app.wait(command.id)).result == "found"
    assert post.sent == ["a"]


async def test_an_ignored_doubt_is_raised_and_can_be_caught(app):
    post = Post(app, doubt="ignore")
    post.errors["a"] = ConnectionResetError()

    @app.workflow
    async def relaxed(ctx) -> str:
        with pytest.raises(semel.InDoubt):
            await post.child(ctx, "a")
        return await post.child(ctx, "b")

    async with app:
        assert await relaxed.once("k").run() == "B"
        assert (await app.get("send", "relaxed/k/a")).state == "in_doubt"
    assert post.sent == ["a", "b"]


async def test_a_doubt_in_one_branch_parks_every_level_and_spoils_no_sibling(app, post):
    post.errors["a"], post.gates["b"] = ConnectionResetError(), asyncio.Event()

    @app.workflow
    async def both(ctx) -> list[str]:
        return await asyncio.gather(post.child(ctx, "a"), post.child(ctx, "b"))

    @app.workflow
    async def outer(ctx) -> list[str]:
        return await both.once(ctx.child_key("both")).run()

    async with app:
        command = await parked(app, await outer.once("k").submit())
        assert "in doubt" in command.reason
        post.gates["b"].set()
        (doubt,) = await app.list(state="in_doubt")
        await app.resolve(doubt.id, semel.Happened("found"))
        assert (await app.wait(command.id)).result == ["found", "B"]
    assert sorted(post.sent) == ["a", "b"]


async def test_a_childs_error_fails_it_at_once_and_retry_passes_down(app, post):
    post.errors["b"] = semel.Refused("mailbox full", code="full")

    @app.workflow(max_attempts=5)
    async def letters(ctx) -> list[str]:
        return [await post.child(ctx, text) for text in "abc"]

    async with app:
        with pytest.raises(semel.Failed, match="mailbox full") as failure:
            await letters.once("k").run()
        command = failure.value.command
        assert (len(command.attempts), command.code) == (1, "full")
        assert [child.state for child in await children(app, command)] == ["succeeded", "failed"]
        post.errors.clear()
        await app.retry(command.id)
        assert (await app.wait(command.id)).result == ["A", "B", "C"]
    assert post.sent == ["a", "b", "c"]


async def test_retry_leaves_alone_a_failure_that_it_had_handled(app, post):
    post.errors = {"a": semel.Refused("no"), "last": semel.Refused("no")}

    @app.workflow
    async def with_fallback(ctx) -> None:
        try:
            await post.child(ctx, "a")
        except semel.Failed:
            await post.child(ctx, "fallback")
        await post.child(ctx, "last")

    async with app:
        command = await app.wait((await with_fallback.once("k").submit()).id)
        post.errors.clear()
        await app.retry(command.id)
        assert (await app.wait(command.id)).state == "succeeded"
    assert post.sent == ["fallback", "last"]


async def test_its_own_exception_is_retried_and_then_fails_it_without_doubt(app, post):
    @app.workflow(max_attempts=3, backoff=0.01)
    async def buggy(ctx) -> None:
        await post.child(ctx, "a")
        raise ZeroDivisionError

    async with app:
        with pytest.raises(semel.Failed, match="ZeroDivisionError") as failure:
            await buggy.once("k").run()
    assert [attempt.outcome for attempt in failure.value.command.attempts] == ["nothing"] * 3
    assert post.sent == ["a"]


async def test_cancel_passes_down_and_interrupts_no_effect(app, post):
    post.gates["running"] = asyncio.Event()

    @app.workflow
    async def inner(ctx) -> None:
        await post.send.once(ctx.child_key("later"), delay="1h").submit(text="later")
        await post.child(ctx, "running")
        await post.child(ctx, "never")

    @app.workflow
    async def outer(ctx) -> None:
        await inner.once(ctx.child_key("inner")).run()

    async with app:
        command = await outer.once("k").submit()
        await eventually(lambda: post.sent)
        await app.cancel(command.id)
        await reaches(app, outer, "k", "cancelled")
        post.gates["running"].set()
        await app.drain()
        states = {c.key.rpartition("/")[2]: c.state for c in await app.list()}
    assert states.pop("running") == "succeeded"
    assert states == dict.fromkeys(["k", "inner", "later"], "cancelled")
    assert post.sent == ["running"]


async def test_cancelling_a_parked_workflow_leaves_its_child_in_doubt(app, post, three):
    post.errors["a"] = ConnectionResetError()
    async with app:
        command = await parked(app, await three.once("k").submit())
        assert (await app.cancel(command.id)).state == "cancelled"
        (child,) = await children(app, command)
        assert child.state == "in_doubt"
        await app.resolve(child.id, semel.Happened("found"))
        await app.drain()
        assert (await app.command(command.id)).state == "cancelled"
    assert post.sent == ["a"]


async def test_a_held_child_parks_it_and_its_lane_until_approval(app):
    post = Post(app, approval=True)

    @app.workflow
    async def one(ctx, text: str) -> str:
        return await post.child(ctx, text)

    async with app:
        first = await one.once("1", lane="a").submit(text="first")
        second = await one.once("2", lane="a").submit(text="second")
        await parked(app, first)
        await app.drain()
        (held,) = await app.list(state="held")
        await app.approve(held.id)
        await parked(app, second)
    assert post.sent == ["first"]


async def test_a_child_name_used_twice_is_an_error(app, post):
    @app.workflow
    async def careless(ctx) -> None:
        await post.child(ctx, "a")
        await post.child(ctx, "a")

    async with app:
        with pytest.raises(semel.Failed, match="'a' is used twice"):
            await careless.once("k").run()
    assert post.sent == ["a"]


async def test_waiting_on_an_ancestors_lane_is_an_error(app, post):
    @app.workflow
    async def inner(ctx) -> None:
        await post.child(ctx, "a", lane="account-7")

    @app.workflow
    async def outer(ctx) -> None:
        await inner.once(ctx.child_key("inner")).run()

    async with app:
        for workflow in (inner, outer):
            with pytest.raises(semel.Failed, match="lane 'account-7'"):
                await workflow.once("k", lane="account-7").run()
    assert post.sent == []


async def test_children_may_be_submitted_in_bulk(app, post):
    @app.workflow
    async def fan_out(ctx) -> None:
        await app.submit_many(post.send, {ctx.child_key(text): {"text": text} for text in "abc"})

    async with app:
        command = await fan_out.once("k").submit()
        await app.drain()
        assert len(await children(app, command)) == 3
    assert sorted(post.sent) == ["a", "b", "c"]


def test_a_workflow_has_no_options_about_effects():
    app = semel.App("shop")

    async def flow(ctx) -> None: ...

    with pytest.raises(TypeError, match="timeout"):
        app.workflow(timeout=5)(flow)
    with pytest.raises(semel.InvalidInput, match="never in doubt"):
        app.workflow(flow).check(flow)
