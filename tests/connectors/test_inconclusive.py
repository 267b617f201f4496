"""Answers that do not prove that nothing happened. The target acts on every request it gets."""

import pytest

import semel
from semel.connectors import Http, Mcp, Proxy, Telegram
from semel.link import Link
from tests.connectors.support import answer, outcome
from tests.connectors.test_http import posting
from tests.connectors.test_mcp import bank, forwarding  # noqa: F401
from tests.support.scripted import ends, sql
from tests.support.waiting import eventually

ANSWERS = {"408": answer(408), "503": answer(503, Retry_After=0)}
OUTSTANDING = {"title": "A request is outstanding for this Idempotency-Key"}


async def by_http(ctx, url):
    async with Http(url) as http:
        await http.post(ctx)


async def by_proxy(ctx, url):
    async def invoke(request, ctx):
        await by_http(ctx, url)

    await Proxy(str, invoke, str).call(ctx, 1)


async def by_telegram(ctx, url):
    async with Telegram("123456:stand-in", base_url=url) as telegram:
        await telegram.send_message(ctx, 9, "hello")


@pytest.mark.parametrize("status", ANSWERS)
@pytest.mark.parametrize("send", [by_http, by_proxy, by_telegram])
async def test_a_target_that_acts_and_then_says_later_is_called_once(url, target, send, status):
    async def handler(ctx):
        await send(ctx, target.url)

    target.script = [ANSWERS[status], answer(200)]
    command = await outcome(url, handler)
    assert (command.state, len(target.requests)) == ("in_doubt", 1)


async def test_a_gateways_408_before_a_sidecar_is_unknown(url, target):
    async def handler(ctx):
        await Link(target.url, token="stand-in").send(ctx, "say")

    target.script = [answer(200, {"kind": "link.state", "bootId": "b"}), answer(408)]
    command = await outcome(url, handler, max_attempts=2)
    assert (command.state, len(target.requests)) == ("in_doubt", 2)


@pytest.mark.parametrize("status", [408, 503])
async def test_an_mcp_call_answered_so_is_unknown(url, bank, status):  # noqa: F811
    bank.gate = status
    app = semel.App("shop", url=url)
    act = app.action(name="act", timeout=60)(forwarding(bank.url))

    async def ended():
        command = await app.get("act", "k")
        return command if bank.calls and command.state != "running" else None

    async with app:
        await act.once("k").submit()
        assert ((await eventually(ended)).state, bank.calls) == ("in_doubt", 1)


def refuse(response):
    raise semel.Refused(f"{response.status} comes before any effect here")


async def test_sort_may_know_better(run, target):
    target.script = [ANSWERS["503"]]
    assert (await run(posting(target.url, sort=refuse))).state == "failed"


async def test_so_may_an_mcp_connectors(run, bank):  # noqa: F811
    bank.gate = 503
    command = await run(forwarding(bank.url, connector={"sort_response": refuse}))
    assert (command.state, command.reason) == ("failed", "503 comes before any effect here")


@pytest.mark.parametrize("status", ANSWERS)
async def test_an_mcp_session_that_never_opened_did_nothing(run, target, status):
    async def handler(ctx):
        async with Mcp(target.url) as mcp:
            await mcp.call_tool(ctx, "pay")

    target.script = [answer(int(status))]
    assert (await run(handler, max_attempts=1)).state == "failed"


async def test_an_accepted_408_lets_no_second_effect_follow(url, target):
    async def handler(ctx):
        async with Http(target.url) as http:
            await http.post(ctx, accept=[408])
            await http.post(ctx)

    target.script = [answer(408), answer(200)]
    assert ((await outcome(url, handler)).state, len(target.requests)) == ("in_doubt", 1)


@pytest.mark.parametrize("options", [{"effect": False}, {}], ids=["read", "idempotent"])
async def test_a_safe_repeat_waits_as_long_as_it_is_asked_to(app, url, target, options):
    target.script = [answer(503, Retry_After=3_000)]
    act = app.action(name="act", backoff=0, idempotent=True)(posting(target.url, **options))
    async with app:
        await act.once("k").submit()
        waits = "SELECT due_at - changed_at FROM semel_commands WHERE attempt = 1 AND live = 0"
        assert await eventually(lambda: sql(url, waits)) == [(pytest.approx(3_000, abs=1),)]


def tokens(target):
    return [request.headers["idempotency-key"] for request in target.requests]


@pytest.mark.parametrize(
    "step",
    [
        answer(409, OUTSTANDING),
        answer(409, {"error": {"code": "idempotency_key_in_use"}}),
        answer(409, Retry_After=1),
    ],
    ids=["ietf", "stripe", "retry-after"],
)
async def test_a_first_409_about_a_request_in_flight_is_no_failure(url, target, step):
    target.script = [step]
    assert (await outcome(url, posting(target.url))).state == "in_doubt"


@pytest.mark.parametrize("options", [{}, {"sort": refuse}], ids=["table", "sort"])
async def test_the_token_is_kept_after_any_409(app, target, options):
    target.script = [answer(409, b"an invoice is outstanding"), answer(409), answer(400)]
    act = app.action(name="act")(posting(target.url, **options))
    async with app:
        for _ in range(3):
            await app.retry((await ends(semel.Failed, act)).id)
        await ends(semel.Failed, act)
    assert tokens(target) == tokens(target)[:1] * 4


async def test_a_409_that_only_the_code_tells_of_keeps_the_token(app):
    """As in a row of format 4, or from a client of the user's own."""
    seen = []

    @app.action
    async def act(ctx):
        seen.append(ctx.token)
        raise semel.Refused("conflict", code=409)

    async with app:
        await app.retry((await ends(semel.Failed, act)).id)
        await ends(semel.Failed, act)
    assert seen == seen[:1] * 2


async def test_the_key_can_be_quoted(url, target):
    command = await outcome(url, posting(target.url, connector={"quote_key": True}))
    assert tokens(target) == [f'"{command.token}"']


@pytest.mark.parametrize("options", [{"quote_key": "no"}, {"quote_key": True, "key_header": None}])
def test_a_quote_key_that_could_not_be_obeyed_is_refused(options):
    with pytest.raises(semel.InvalidInput, match="quote_key"):
        Http("http://127.0.0.1", **options)
