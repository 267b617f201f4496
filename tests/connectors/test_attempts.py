"""What a call's failure means, given the rest of its attempt."""

import asyncio
import contextlib

import pytest

import semel
from semel.connectors import Http, Unsettled
from tests.connectors.support import answer


@pytest.fixture
async def http(target):
    async with Http(target.url) as connector:
        yield connector


@pytest.mark.parametrize("status", [404, 429])
async def test_a_refusal_after_the_effect_is_no_failure(run, target, http, status):
    async def handler(ctx):
        await http.post(ctx, "/pay")
        await http.get(ctx, "/receipt")

    target.script = [answer(200), answer(status)]
    command = await run(handler)
    assert (command.state, len(target.requests)) == ("in_doubt", 2)
    assert "/pay may have acted" in command.reason


async def test_a_refusal_after_a_look_is_a_failure(run, target, http):
    async def handler(ctx):
        await http.get(ctx, "/balance")
        await http.post(ctx, "/login", effect=False)
        await http.post(ctx, "/pay")

    target.script = [answer(200), answer(200), answer(402)]
    assert (await run(handler)).state == "failed"
    assert ["idempotency-key" in r.headers for r in target.requests] == [True, False, True]


async def test_a_get_can_be_declared_the_effect(run, target, http):
    async def handler(ctx):
        await http.get(ctx, "/send-sms", effect=True)
        await http.get(ctx, "/status")

    target.script = [answer(200), answer(404)]
    assert (await run(handler)).state == "in_doubt"


async def test_a_declared_read_that_breaks_is_tried_again(run, target, http):
    async def handler(ctx):
        return (await http.get(ctx, effect=False)).status

    target.script = ["close", answer(500), answer(200)]
    assert (await run(handler)).result == 200


@pytest.mark.parametrize("first", [answer(200), "close"])
async def test_a_second_effect_is_not_sent(run, target, http, first):
    async def handler(ctx):
        with contextlib.suppress(Unsettled):
            await http.post(ctx, "/pay")
        await http.post(ctx, "/pay")

    target.script = [first]
    command = await run(handler, idempotent=True)
    assert (command.state, len(target.requests)) == ("in_doubt", 1)
    assert "one effect" in command.reason


async def test_another_effect_may_follow_one_that_did_nothing(run, target, http):
    async def handler(ctx):
        with contextlib.suppress(semel.Refused):
            return (await http.put(ctx, "/user/1")).status
        return (await http.post(ctx, "/user")).status

    target.script = [answer(404), answer(201)]
    assert (await run(handler)).result == 201


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_check_asks_without_the_token(run, target, http, method):
    async def handler(ctx):
        await http.post(ctx, "/pay")

    async def check(ctx):
        found = await http.request(ctx, method, "/search", accept=[404])
        return semel.Happened(found.status)

    target.script = ["close", answer(404)]
    assert (await run(handler, check=check)).result == 404
    assert "idempotency-key" not in target.requests[1].headers


async def test_a_check_that_is_refused_cannot_tell(run, target, http):
    async def handler(ctx):
        await http.post(ctx, "/pay")

    async def check(ctx):
        await http.get(ctx, "/search")

    target.script = ["close", answer(403)]
    assert (await run(handler, check=check)).state == "in_doubt"


async def test_an_effect_before_the_irreversible_block_is_not_sent(run, target, http):
    async def handler(ctx):
        await http.post(ctx, "/pay")

    command = await run(handler, prepares=True)
    assert (command.state, target.requests) == ("failed", [])
    assert "irreversible" in command.reason


async def test_a_prepared_action_retries_its_reads_and_not_its_effect(run, target, http):
    async def handler(ctx):
        await http.get(ctx, "/quote")
        async with ctx.irreversible():
            await http.post(ctx, "/pay")

    target.script = ["close", answer(200), "close"]
    assert (await run(handler, prepares=True)).state == "in_doubt"
    assert [request.method for request in target.requests] == ["GET", "GET", "POST"]


async def test_a_workflow_may_read_but_not_act(sqlite_url, target, http):
    app = semel.App("shop", url=sqlite_url)

    @app.workflow
    async def flow(ctx):
        await http.get(ctx, "/quote")
        await http.post(ctx, "/pay")

    async with app:
        with pytest.raises(semel.Failed, match="no effect of its own"):
            await flow.once("k").run()
    assert [request.method for request in target.requests] == ["GET"]


async def test_commands_share_a_connector_and_nothing_else(sqlite_url, target):
    shared = Http(target.url)
    app = semel.App("shop", url=sqlite_url)

    @app.action
    async def pay(ctx):
        async with shared:
            return (await shared.post(ctx, "/pay")).status

    async with app:
        assert await asyncio.gather(*(pay.once(str(n)).run() for n in range(20))) == [200] * 20
    assert len({request.headers["idempotency-key"] for request in target.requests}) == 20
