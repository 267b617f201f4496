"""Against a stand-in for the Bot API."""

import json
import traceback

import pytest

import semel
from semel.connectors import Telegram
from tests.connectors.support import answer, hurry, postponed

TOKEN = "123456:hush-AAF"
SENT = answer(200, {"ok": True, "result": {"message_id": 41}})


def refusal(status, description, **more):
    return answer(status, {"ok": False, "error_code": status, "description": description, **more})


def saying(url, traces=None):
    async def handler(ctx):
        async with Telegram(TOKEN, base_url=url) as telegram:
            try:
                ctx = ctx if traces is None else hurry(ctx, 1)
                return await telegram.send_message(ctx, 9, "héllo", parse_mode="HTML")
            except Exception as error:
                if traces is not None:
                    traces.extend([*traceback.format_exception(error), repr(error.__context__)])
                raise

    return handler


async def test_a_message_is_sent_once(run, target):
    target.script = [SENT]
    assert (await run(saying(target.url))).result == 41
    [request] = target.requests
    assert request.path == f"/bot{TOKEN}/sendMessage"
    assert json.loads(request.body) == {"chat_id": 9, "text": "héllo", "parse_mode": "HTML"}


async def test_retry_after_is_honoured_and_spends_no_attempt(sqlite_url, target):
    target.script = [refusal(429, "Too Many Requests", parameters={"retry_after": 35})]
    command, wait = await postponed(sqlite_url, saying(target.url))
    assert (command.state, wait, len(target.requests)) == ("pending", 35, 1)


async def test_a_refusal_carries_telegrams_description(run, target):
    target.script = [refusal(403, "Forbidden: bot was blocked by the user")]
    command = await run(saying(target.url))
    assert (command.state, command.code) == ("failed", "403")
    assert "bot was blocked by the user" in command.reason


@pytest.mark.parametrize(
    "step", ["close", answer(502, b"<html>"), answer(200, b"<html>"), answer(200, {"ok": True})]
)
async def test_anything_else_is_unknown(run, target, step):
    target.script = [step, SENT]
    assert ((await run(saying(target.url))).state, len(target.requests)) == ("in_doubt", 1)


@pytest.mark.parametrize(
    "step",
    [
        "closed port",
        "stall",
        "reset",
        b"not http\r\n\r\n",
        answer(404, f"no route /bot{TOKEN}/sendMessage".encode()),
        answer(404, f"{'x' * 972}{TOKEN}".encode()),
        answer(301, Location=f"/bot{TOKEN.replace(':', '%3A')}/sendMessage"),
    ],
    ids=["closed", "stall", "reset", "garbage", "echoed", "echoed-at-the-cut", "redirect"],
)
async def test_the_token_reaches_no_reason_log_or_traceback(run, target, closed_port, caplog, step):
    caplog.set_level("DEBUG")
    target.script, traces = [step], []
    url = f"http://127.0.0.1:{closed_port}" if step == "closed port" else target.url
    command = await run(saying(url, traces), max_attempts=1)
    assert "Telegram sendMessage" in command.reason
    assert "hush" not in f"{command.reason} {command.history} {caplog.text} {traces}"


@pytest.mark.parametrize("token", ["", "12 hush", "12:hush/..", None])
def test_a_bad_token_is_refused_without_being_quoted(token):
    with pytest.raises(semel.InvalidInput, match="token must be") as caught:
        Telegram(token)
    assert "hush" not in str(caught.value)
