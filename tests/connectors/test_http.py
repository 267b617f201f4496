import gzip
import json

import aiohttp
import pytest

import semel
from semel.connectors import Http
from tests.connectors.support import answer, hurry, postponed

GIVEN_UP = "not retried, because a repeat could act twice"
METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]


def posting(url, *, method="POST", connector=None, quickly=False, **options):
    async def handler(ctx):
        async with Http(url, **(connector or {})) as http:
            ctx = hurry(ctx) if quickly else ctx
            return (await http.request(ctx, method, "/pay", **options)).status

    return handler


@pytest.mark.parametrize("verb", ["get", "post", "put", "patch", "delete"])
async def test_a_request_carries_the_token_and_its_parts(run, target, verb):
    async def handler(ctx):
        async with Http(f"{target.url}/v1/", headers={"X-A": "1", "X-B": "1"}) as http:
            send = getattr(http, verb)
            sent = await send(ctx, "/pay", json={"n": 5}, params={"q": "a"}, headers={"x-b": "2"})
            return sent.json()

    command = await run(handler)
    [request] = target.requests
    assert command.result == {"id": 7}
    assert (request.method, request.path) == (verb.upper(), "/v1/pay?q=a")
    assert request.headers["idempotency-key"] == command.token
    assert (request.headers["x-a"], request.headers["x-b"]) == ("1", "2")
    assert json.loads(request.body) == {"n": 5}


@pytest.mark.parametrize("name", ["X-Request-Id", None])
async def test_the_key_header_is_configurable(run, target, name):
    command = await run(posting(target.url, connector={"key_header": name}))
    carriers = [n for n, value in target.requests[0].headers.items() if value == command.token]
    assert carriers == ([name.lower()] if name else [])


@pytest.mark.parametrize("step", ["close", "reset"])
@pytest.mark.parametrize("method", METHODS)
async def test_a_cut_connection_is_one_request_and_unknown(run, target, method, step):
    target.script = [step, answer(200)]
    command = await run(posting(target.url, method=method))
    assert (command.state, len(target.requests)) == ("in_doubt", 1)
    assert GIVEN_UP in command.reason


async def test_a_server_that_reads_a_post_and_stalls(run, target):
    target.script = ["stall"]
    command = await run(posting(target.url), timeout=2)
    assert (command.state, len(target.requests)) == ("in_doubt", 1)


@pytest.mark.parametrize("broad", [(OSError, TimeoutError, aiohttp.ClientError), Exception])
@pytest.mark.parametrize("option", ["retry_on", "refuse_on"])
async def test_a_broad_list_cannot_make_a_stall_nothing(run, target, option, broad):
    target.script = ["stall"]
    command = await run(posting(target.url, quickly=True), **{option: broad})
    assert (command.state, len(target.requests)) == ("in_doubt", 1)
    assert "timeout ran out" in command.reason


async def test_never_connected_is_nothing(run, closed_port):
    command = await run(posting(f"http://127.0.0.1:{closed_port}"), max_attempts=3)
    assert (command.state, len(command.attempts)) == ("failed", 3)
    assert "never connected" in command.reason
    assert GIVEN_UP not in command.reason


async def test_a_handshake_that_hangs_until_the_deadline_is_nothing(run, target):
    url = target.url.replace("http:", "https:")  # the server waits for a request line for ever
    command = await run(posting(url, quickly=True), max_attempts=1)
    assert (command.state, target.requests) == ("failed", [])
    assert "never connected" in command.reason


async def test_nothing_is_sent_past_the_deadline(run, target):
    async def handler(ctx):
        async with Http(target.url) as http:
            await http.post(hurry(ctx, 0))

    command = await run(handler, max_attempts=1)
    assert (command.state, target.requests) == ("failed", [])


@pytest.mark.parametrize(
    ("statuses", "state", "requests", "gave_up"),
    [
        ((425, 429), "failed", 2, False),
        ((400, 401, 403, 404, 409, 422), "failed", 1, False),
        ((408, 500, 502, 503, 504), "in_doubt", 1, True),
        ((301, 302, 303, 307, 308), "in_doubt", 1, False),
    ],
)
async def test_statuses(target, sqlite_url, statuses, state, requests, gave_up):
    app = semel.App("shop", url=sqlite_url)
    act = app.action(name="act", backoff=0, max_attempts=2)(posting(target.url))
    async with app:
        for status in statuses:
            target.script, target.requests = [answer(status, Location="/elsewhere")], []
            with pytest.raises((semel.Failed, semel.InDoubt)) as caught:
                await act.once(str(status)).run()
            command = caught.value.command
            assert (status, command.state, len(target.requests)) == (status, state, requests)
            assert (GIVEN_UP in command.reason) == gave_up
            assert command.code == (str(status) if (state, requests) == ("failed", 1) else None)


@pytest.mark.parametrize(
    ("status", "value", "seconds"),
    [
        (429, "120", 120),
        (425, "120", 120),
        (429, "0", 1),
        (429, "9" * 400, 86_400),
        (429, "Wed, 21 Oct 2026 07:30:00 GMT", 120),
        (429, "Wed, 21 Oct 2015 07:30:00 GMT", 1),
    ],
    ids=lambda value: str(value)[:16],
)
async def test_retry_after_is_honoured_within_bounds(sqlite_url, target, status, value, seconds):
    target.script = [answer(status, Retry_After=value, Date="Wed, 21 Oct 2026 07:28:00 GMT")]
    _, wait = await postponed(sqlite_url, posting(target.url))
    assert wait == seconds


@pytest.mark.parametrize(
    "value", ["soon", "-5", "nan", "²", "Sun, 06 Nov 2039 08:49:37 +" + "9" * 400]
)
async def test_a_senseless_retry_after_is_no_wait(run, target, value):
    target.script = [answer(429, Retry_After=value)]
    assert (await run(posting(target.url), max_attempts=1)).state == "failed"


async def test_an_idempotent_action_repeats_through_a_409_with_one_token(run, target):
    target.script = ["close", answer(409), answer(201)]
    command = await run(posting(target.url), idempotent="24h")
    assert command.result == 201
    assert [r.headers["idempotency-key"] for r in target.requests] == [command.token] * 3
    assert "still in flight" in str(command.history)
    assert GIVEN_UP not in str(command.history)


async def test_a_409_after_attempts_that_did_nothing_is_a_refusal(run, target):
    target.script = [answer(429), answer(409)]
    command = await run(posting(target.url), idempotent=True)
    assert (command.state, command.code, len(target.requests)) == ("failed", "409", 2)


async def test_a_409_after_a_doubt_was_ruled_out_too_soon_is_no_failure(sqlite_url, target):
    target.script = ["close", answer(409)]
    app = semel.App("shop", url=sqlite_url)
    act = app.action(name="act")(posting(target.url))
    async with app:
        with pytest.raises(semel.InDoubt) as caught:
            await act.once("k").run()
        await app.resolve(caught.value.command.id, semel.DidNotHappen())
        await app.retry(caught.value.command.id)
        with pytest.raises(semel.InDoubt, match="still in flight"):
            await act.once("k").run()


async def test_no_retry_is_given_up_on_the_last_attempt(run, target):
    target.script = [answer(500)]
    command = await run(posting(target.url), max_attempts=1)
    assert command.state == "in_doubt"
    assert GIVEN_UP not in command.reason


@pytest.mark.parametrize(
    "body",
    [
        *({name: "admin write plane disabled"} for name in ("reason", "message", "detail")),
        {"error": "admin write plane disabled"},
        {"error": {"code": 3, "message": "admin write plane disabled"}},
        {"detail": [{"loc": ["body"], "msg": "admin write plane disabled"}]},
        b"admin write\r\nplane disabled\n",
    ],
)
async def test_the_targets_explanation_reaches_the_reason(run, target, body):
    target.script = [answer(403, body)]
    command = await run(posting(target.url))
    where = f"127.0.0.1:{target.port}/pay"
    assert command.reason == f"POST {where}: 403 Forbidden: admin write plane disabled"


@pytest.mark.parametrize("body", [b"\xff\x00" * 50_000, b"[" * 100_000], ids=["binary", "deep"])
async def test_a_refusal_with_any_body_is_a_short_refusal(run, target, body):
    target.script = [answer(400, body)]
    command = await run(posting(target.url))
    assert command.state == "failed"
    assert len(command.reason) < 3_000


@pytest.mark.parametrize(
    ("step", "state"),
    [
        (answer(200, b"x" * 2_000), "in_doubt"),
        (answer(200, gzip.compress(b"x" * 100_000), Content_Encoding="gzip"), "in_doubt"),
        (answer(200, b"whole")[:-2], "in_doubt"),
        (b"hello\r\n\r\n", "in_doubt"),
        (answer(403, b"x" * 2_000), "failed"),
        (answer(403, b"whole")[:-2], "failed"),
    ],
    ids=["large", "inflates", "cut", "not-http", "large-refusal", "cut-refusal"],
)
async def test_an_answer_that_cannot_be_read(run, target, step, state):
    target.script = [step]
    command = await run(posting(target.url, connector={"max_response_bytes": 1_000}))
    assert (command.state, len(target.requests)) == (state, 1)


async def test_a_success_that_is_not_json_is_never_a_refusal(run, target):
    async def handler(ctx):
        async with Http(target.url) as http:
            return (await http.post(ctx)).json()

    target.script = [answer(200, b"<html>")]
    assert (await run(handler, refuse_on=ValueError)).state == "in_doubt"


async def test_the_sorting_can_be_overridden(run, target):
    def sort(response):
        if response.status == 500:
            raise semel.Retry("it rolls back")
        return response.status == 303 or None

    target.script = [answer(500), answer(429), answer(303)]
    command = await run(posting(target.url, connector={"sort": sort}))
    assert (command.result, len(target.requests)) == (303, 3)


async def test_a_requests_own_sort_can_refuse_a_200(run, target):
    def sort(response):
        raise semel.Refused("declined", code=response.json()["id"])

    command = await run(posting(target.url, sort=sort))
    assert (command.state, command.code) == ("failed", "7")


@pytest.mark.parametrize(
    "options",
    [{"json": {1, 2}}, {"headers": {"X": "a\r\nY: b"}}, {"jsno": 1}, {"method": "PO ST"}],
)
async def test_a_request_that_cannot_be_built_is_refused_unsent(run, target, options):
    command = await run(posting(target.url, **options))
    assert (command.state, len(command.attempts), target.requests) == ("failed", 1, [])
    assert "not sent" in command.reason


async def test_a_connector_that_is_not_open_says_so(run, target):
    async def handler(ctx):
        await Http(target.url).post(ctx)

    command = await run(handler)
    assert command.state == "failed"
    assert "async with" in command.reason


@pytest.mark.parametrize("url", ["", "example.com", "ftp://x", "http://x:port", "http://x?a", None])
def test_a_bad_base_url_is_refused_at_once(url):
    with pytest.raises(semel.InvalidInput, match="base_url"):
        Http(url)


@pytest.mark.parametrize("step", [answer(401, {"error": "bad key sk-hush"}), "reset", b"?\r\n\r\n"])
async def test_credentials_reach_no_reason_or_log(run, target, caplog, step):
    caplog.set_level("DEBUG")
    target.script = [step]
    connector = {"headers": {"Authorization": "Bearer sk-hush"}}
    command = await run(posting(target.url, connector=connector, params={"key": "q-hush"}))
    assert "/pay" in caplog.text
    assert "hush" not in f"{command.reason} {command.history} {caplog.text}"
