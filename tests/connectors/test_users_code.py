"""What users hand to a connector: their own sorting, a connector in a proxy, lists of addresses."""

import contextlib

import pytest

import semel
from semel.connectors import Http, Proxy, Smtp
from tests.connectors.support import answer
from tests.connectors.test_smtp import letter, mailbox  # noqa: F401


def posting(url, path="/pay", **options):
    async def handler(ctx):
        async with Http(url) as http:
            await http.post(ctx, path, **options)

    return handler


@pytest.mark.parametrize("option", ["retry_on", "refuse_on"])
async def test_a_bug_in_sort_never_makes_an_answered_request_nothing(run, target, option):
    handler = posting(target.url, sort=lambda response: response.json()["ok"])
    command = await run(handler, **{option: KeyError})
    assert (command.state, len(target.requests)) == ("in_doubt", 1)
    assert "sort failed: KeyError" in command.reason


@pytest.mark.parametrize(("verdict", "state"), [(None, "in_doubt"), (True, "succeeded")])
async def test_an_async_sort_is_awaited(run, target, verdict, state):
    async def sort(response):
        return verdict

    target.script = [answer(500)]
    assert (await run(posting(target.url, sort=sort))).state == state


@pytest.mark.parametrize("accept", [404, "404"])
async def test_a_wrong_accept_is_refused_unsent(run, target, accept):
    command = await run(posting(target.url, accept=accept))
    assert (command.state, target.requests) == ("failed", [])
    assert "accept must be a list" in command.reason


@pytest.mark.parametrize(
    ("status", "state", "requests"),
    [(404, "succeeded", 2), (409, "in_doubt", 1), (500, "in_doubt", 1)],
)
async def test_an_effect_may_follow_an_accepted_refusal(run, target, status, state, requests):
    async def upsert(ctx):
        async with Http(target.url) as http:
            await http.put(ctx, "/things/7", accept=[status])
            await http.post(ctx, "/things")

    target.script = [answer(status), answer(201)]
    assert ((await run(upsert)).state, len(target.requests)) == (state, requests)


async def test_credentials_in_the_url_are_masked_when_the_target_echoes_them(run, target):
    target.script = [answer(404, b"no /pay?token=sesame&api_key=hunter2 for sk_live_1")]
    url = target.url.replace("//", "//sk_live_1:@")
    command = await run(posting(url, "/pay?token=sesame", params={"api_key": "hunter2"}))
    assert "404 Not Found: no /pay?token=" in command.reason
    assert not any(secret in command.reason for secret in ("sesame", "hunter2", "sk_live_1"))


@pytest.mark.parametrize(
    ("script", "state", "requests"),
    [
        ([answer(200, {"id": 7})], "succeeded", 1),
        ([answer(429), answer(200, {"id": 7})], "succeeded", 2),
        ([answer(403)], "failed", 1),
        (["close"], "in_doubt", 1),
    ],
)
async def test_invoke_may_send_through_a_connector(run, target, script, state, requests):
    async def handler(ctx):
        async with Http(target.url) as http:
            proxy = Proxy(str, lambda text, ctx: http.post(ctx, data=text), lambda r: r.json())
            return await proxy.call(ctx, 5)

    target.script = script
    command = await run(handler)
    assert (command.state, len(target.requests)) == (state, requests)
    assert (command.reason or "").count("not retried") == (state == "in_doubt")


@pytest.mark.parametrize(("inside", "requests"), [(0, 0), (1, 1), (2, 1)])
async def test_a_proxy_is_still_the_only_effect(run, target, inside, requests):
    async def handler(ctx):
        async with Http(target.url) as http:

            async def invoke(request):
                for _ in range(inside):
                    await http.post(ctx)

            await Proxy(str, invoke, str).call(ctx, 5)
            await http.post(ctx)

    assert ((await run(handler)).state, len(target.requests)) == ("in_doubt", requests)


async def test_an_invoke_that_gets_past_a_refusal_has_still_acted(run, target):
    async def handler(ctx):
        async with Http(target.url) as http:

            async def invoke(request):
                with contextlib.suppress(semel.Refused):
                    await http.post(ctx)
                return "sent another way"

            await Proxy(str, invoke, str).call(ctx, 5)
            await http.get(ctx)

    target.script = [answer(404)]
    assert (await run(handler)).state == "in_doubt"


@pytest.mark.parametrize(
    ("to", "recipients", "reached"),
    [
        ("z@b.test", 'ann@b.test, "Doe, Bob" <bob@b.test>', [["ann@b.test", "bob@b.test"]]),
        ("z@b.test", ["ann@b.test, bob@b.test"], [["ann@b.test", "bob@b.test"]]),
        ("z@b.test", ["zoë@b.test", "root"], [["zoë@b.test", "root"]]),
        ("Zoë <zoë@b.test>, Shop Inc. <s@b.test>", None, [["zoë@b.test", "s@b.test"]]),
        ("team: ann@b.test, bob@b.test;", None, [["ann@b.test", "bob@b.test"]]),
        ("z@b.test", "ann@b.test; bob@b.test", []),
        ("z@b.test", "ann@b.test\r\nRCPT TO:<bob@b.test>", []),
        ("ann@b.test; bob@b.test", None, []),
    ],
)
async def test_no_recipient_is_dropped_in_silence(run, mailbox, to, recipients, reached):  # noqa: F811
    async def handler(ctx):
        await Smtp("127.0.0.1", mailbox.port).send(ctx, letter(To=to), recipients=recipients)

    assert (await run(handler)).state == ("succeeded" if reached else "failed")
    assert [envelope.rcpt_tos for envelope in mailbox.received] == reached
