import asyncio
import threading

import pydantic
import pytest

import semel
from semel.connectors import Proxy
from tests.connectors.support import hurry
from tests.support.waiting import reaches


class Order(pydantic.BaseModel):
    cents: int


def calling(encode=str, invoke=str, decode=str, value=5, seconds=None, **options):
    proxy = Proxy(encode, invoke, decode, **options)

    async def handler(ctx):
        return await proxy.call(hurry(ctx, seconds) if seconds else ctx, value)

    return handler


def failing(calls, error=None):
    def step(value):
        calls.append(value)
        raise error or OSError("the line is down")

    return step


async def test_a_replay_runs_none_of_the_three(sqlite_url):
    calls = []

    def encode(order, ctx):
        calls.append("encode")
        return f"PAY {order.cents} {ctx.key}"

    async def invoke(request):
        calls.append(request)
        return "7"

    def decode(raw):
        calls.append("decode")
        return {"cents": raw}

    proxy = Proxy(encode, invoke, decode, input_type=Order, reply_type=Order)
    app = semel.App("shop", url=sqlite_url)

    @app.action
    async def pay(ctx, cents: int) -> Order:
        return await proxy.call(ctx, {"cents": cents})

    for _ in range(2):
        async with app:
            assert await pay.once("k").run(5) == Order(cents=7)
    assert calls == ["encode", "PAY 5 k", "decode"]


def from_a_thread(request, reply):
    threading.Thread(target=reply, args=["41"]).start()
    return "a handle, not the reply"


async def from_the_loop(request, reply):
    asyncio.get_running_loop().call_soon(reply, "41")


def twice_and_then_badly(request, reply):
    reply("41")
    reply("42")
    raise OSError


@pytest.mark.parametrize("invoke", [from_a_thread, from_the_loop, twice_and_then_badly])
async def test_the_reply_may_come_by_callback(run, invoke):
    assert (await run(calling(invoke=invoke, decode=int))).result == 41


@pytest.mark.parametrize("invoke", [lambda _, reply: None, lambda _, reply: reply(OSError())])
async def test_a_callback_without_a_reply_is_unknown(run, invoke):
    assert (await run(calling(invoke=invoke, seconds=1), retry_on=OSError)).state == "in_doubt"


async def test_a_failure_in_encode_is_nothing(run):
    sent = []
    command = await run(calling(failing([]), sent.append))
    assert (command.state, sent) == ("failed", [])
    assert "encode failed: OSError: the line is down" in command.reason


async def test_input_of_the_wrong_type_is_nothing(run):
    seen = []
    command = await run(calling(seen.append, value={"cents": "five"}, input_type=Order))
    assert (command.state, seen) == ("failed", [])
    assert "cents" in command.reason


@pytest.mark.parametrize(("idempotent", "times"), [(False, 1), (True, 3)])
async def test_a_failure_in_invoke_is_unknown(run, idempotent, times):
    sent = []
    handler = calling(invoke=failing(sent))
    command = await run(handler, retry_on=OSError, idempotent=idempotent, max_attempts=3)
    assert (command.state, len(sent)) == ("in_doubt", times)


@pytest.mark.parametrize("step", ["encode", "invoke", "decode"])
async def test_each_step_may_say_that_nothing_happened(run, step):
    command = await run(calling(**{step: failing([], semel.Refused("no funds", "E51"))}))
    assert (command.state, command.code) == ("failed", "E51")


@pytest.mark.parametrize("options", [{"decode": int}, {"reply_type": Order}])
@pytest.mark.parametrize(("raw", "kept"), [("OK?", "OK?"), (b"\xffOK", r"b'\xffOK'")])
async def test_after_a_failure_in_decode_it_happened(sqlite_url, options, raw, kept):
    sent = []
    app = semel.App("shop", url=sqlite_url)
    handler = calling(invoke=lambda request: sent.append(request) or raw, **options)
    pay = app.action(name="pay", retry_on=Exception)(handler)
    async with app:
        for _ in range(2):
            with pytest.raises(semel.ResultUnavailable, match="decode failed") as caught:
                await pay.once("k").run()
    command = caught.value.command
    assert (command.state, command.notes, sent) == ("succeeded", {"raw_reply": kept}, ["5"])


async def test_a_long_raw_reply_is_cut_and_says_so(run):
    command = await run(calling(invoke=lambda _: "é" * 100_000, decode=int))
    assert command.state == "succeeded"
    assert "the start of the raw reply" in command.reason
    assert command.notes["raw_reply"].startswith("é" * 5_000)


async def test_a_blocked_invoke_is_not_repeated_and_its_late_reply_counts(sqlite_url):
    sent, release = [], threading.Event()

    def invoke(request):
        sent.append(request)
        release.wait(60)
        return "late"

    app = semel.App("shop", url=sqlite_url)
    pay = app.action(name="pay", timeout=2)(calling(invoke=invoke))
    async with app:
        try:
            with pytest.raises(semel.InDoubt):
                await pay.once("k").run()
        finally:
            release.set()
        command = await reaches(app, "pay", "k", "succeeded")
    assert (command.result, sent) == ("late", ["5"])


@pytest.mark.parametrize("steps", [(str, None, str), (lambda a, b: a, str, str)])
def test_functions_that_do_not_fit_are_refused_at_once(steps):
    with pytest.raises(semel.InvalidInput, match=r"invoke must|encode takes"):
        Proxy(*steps)
