import asyncio
import threading
from datetime import timedelta

import pytest

import semel
from semel import Refused, Retry, Unknown
from tests.support.scripted import acts_then, for_ever, in_doubt, lost_reply, outcomes, scripted
from tests.support.waiting import eventually, reaches

H, N, U = "happened", "nothing", "unknown"
SAFE = {"idempotent": True}


def own(signal, **attributes):
    """A user's subclass, whose `__init__` does not call the signal's."""
    return type("Own", (signal,), {"__init__": lambda self: vars(self).update(attributes)})()


# What the attempts raise, the action's options, the state, and what is known of each attempt.
TABLE = {
    "returns": ([], {}, "succeeded", [H]),
    "retry": ([Retry("busy")], {}, "succeeded", [N, H]),
    "retry_on": ([KeyError()], {"retry_on": LookupError}, "succeeded", [N, H]),
    "last retry": ([Retry(), Retry()], {"max_attempts": 2}, "failed", [N, N]),
    "not now is free": ([Retry(after=0)] * 2, {"max_attempts": 1}, "succeeded", [N, N, H]),
    "refused": ([Refused("no")], {}, "failed", [N]),
    "refuse_on": ([KeyError()], {"refuse_on": [KeyError], "retry_on": LookupError}, "failed", [N]),
    "reply withheld": ([lost_reply()], {}, "in_doubt", [U]),
    "exit": ([acts_then(SystemExit(1))], {}, "in_doubt", [U]),
    "stray cancellation": ([acts_then(asyncio.CancelledError())], {}, "in_doubt", [U]),
    "idempotent": ([OSError()], SAFE, "succeeded", [U, H]),
    "inside the window": ([OSError()], {"idempotent": "24h"}, "succeeded", [U, H]),
    "would outlast the window": ([OSError()], {"idempotent": "31s"}, "in_doubt", [U]),
    "backs off past it": ([OSError()], {"idempotent": "1h", "backoff": "1h"}, "in_doubt", [U]),
    "unknown stops": ([Unknown("half sent")], SAFE, "in_doubt", [U]),
    "refusal keeps doubt": ([lost_reply(), Refused()], SAFE, "in_doubt", [U, N]),
    "last retry keeps doubt": (
        [OSError(), Retry()],
        SAFE | {"max_attempts": 2},
        "in_doubt",
        [U, N],
    ),
    "own refusal": ([own(Refused)], {}, "failed", [N]),
    "own code": ([own(Refused, reason=404, code=402)], {}, "failed", [N]),
    "own retry": ([own(Retry), own(Retry, after="?")], {}, "succeeded", [N, N, H]),
    "own delay": ([own(Retry, after=timedelta())], {"max_attempts": 1}, "succeeded", [N, H]),
    "own unknown": ([own(Unknown)], SAFE, "in_doubt", [U]),
    "before the block": ([OSError()], {"prepares": True}, "succeeded", [N, H]),
}


@pytest.mark.parametrize("threaded", [False, True])
async def test_every_row_of_the_evidence_table(app, threaded):
    declared = {
        name: scripted(app, *steps, name=name, threaded=threaded, **options)
        for name, (steps, options, _, _) in TABLE.items()
    }
    errors = {"succeeded": str, "failed": semel.Failed, "in_doubt": semel.InDoubt}
    for _ in ("first call", "replay after reopening"):
        async with app:
            calls = [action.once("k").run() for action, _ in declared.values()]
            answers = await asyncio.gather(*calls, return_exceptions=True)
            for (name, (_, _, state, known)), answer in zip(TABLE.items(), answers, strict=True):
                command, target = await app.get(name, "k"), declared[name][1]
                assert (name, command.state, outcomes(command)) == (name, state, known)
                assert type(answer) is errors[state]
                assert target.calls == [command.token] * len(known)
                assert len(target.effects) <= (state != "failed")


async def test_a_refusal_keeps_its_code_and_its_reason_is_cut(app):
    pay, _ = scripted(app, Refused("closed\0" + "!" * 5_000, code=402))
    async with app:
        for _ in range(2):
            with pytest.raises(semel.Failed, match="closed") as caught:
                await pay.once("k").run()
            assert (caught.value.command.code, len(caught.value.command.reason)) == ("402", 4_000)


async def test_the_deadline_cancels_an_async_handler_and_leaves_doubt(app):
    calls = []

    @app.action(timeout=0.3, retry_on=TimeoutError)
    async def pay(ctx):
        calls.append(ctx.token)
        await for_ever()

    async with app:
        command = await in_doubt(pay)
    assert calls == [command.token] and outcomes(command)[-1] == U


async def test_a_thread_past_its_deadline_keeps_its_slot_and_its_late_result_counts(url):
    app, release, calls = semel.App("shop", url=url, concurrency=1), threading.Event(), []
    other, target = scripted(app)

    @app.action(timeout=0.3)
    def slow(ctx) -> bool:
        calls.append(ctx.key)
        release.wait(60)
        return ctx.stop_requested

    async with app:
        await slow.once("k").submit()
        await eventually(lambda: calls)
        await in_doubt(slow)
        with pytest.raises(semel.StillRunning):
            await other.once("k", wait=0.1).run()
        assert target.calls == []
        release.set()
        await other.once("k").run()
        assert await slow.once("k").run() is True
    assert calls == ["k"]


async def test_an_idempotent_command_is_not_repeated_while_its_thread_lives(app):
    release, calls = threading.Event(), []

    @app.action(timeout=0.3, idempotent=True, backoff=0)
    def slow(ctx):
        calls.append(release.is_set())
        if len(calls) == 1:
            release.wait(60)
            raise OSError("reset")

    async with app:
        await slow.once("k").submit()
        await eventually(lambda: calls)
        await app.retry((await reaches(app, slow, "k", "pending")).id)  # which skips the backoff
        await app.drain()
        release.set()
        await slow.once("k").run()
    assert calls == [False, True]


async def test_a_window_that_closes_during_an_outage_leaves_doubt(url):
    before, after = semel.App("shop", url=url), semel.App("shop", url=url)
    pay, _ = scripted(before, lost_reply(), Retry(after="1h"), idempotent="24h")
    async with before:
        command = await pay.once("k").submit()
        await before.drain()
        await before.pause(pay)
        assert (await before.retry(command.id)).state == "pending"
    pay, target = scripted(after, idempotent=0.001)
    async with after:
        await after.resume(pay)
        assert "no longer remember" in (await in_doubt(pay)).reason
    assert target.calls == []


async def test_the_block_of_a_prepares_action_divides_nothing_from_unknown(app):
    effects = []

    @app.action(prepares=True, backoff=0, retry_on=KeyError)
    def send(ctx):
        if ctx.attempt == 1:
            raise OSError("could not render")
        with ctx.irreversible():
            if ctx.key == "refused inside":
                raise Refused("no")
            effects.append(ctx.key)
            if ctx.key == "lost inside":
                raise OSError("reset")
        raise {"retry": Retry(), "refused": Refused(), "retry_on": KeyError()}[ctx.key]

    doubtful = ["lost inside", "retry", "refused", "retry_on"]
    async with app:
        for key in doubtful:
            assert outcomes(await in_doubt(send, key)) == [N, U]
        with pytest.raises(semel.Failed):
            await send.once("refused inside").run()
    assert effects == doubtful


async def test_cancel_and_shutdown_stop_a_prepares_action_cleanly(app):
    preparing, ready, effects = asyncio.Queue(), asyncio.Event(), []

    @app.action(prepares=True, max_attempts=1)
    async def send(ctx):
        preparing.put_nowait(ctx.key)
        await ready.wait()
        async with ctx.irreversible():
            effects.append(ctx.key)

    async with app:
        command = await send.once("cancelled").submit()
        await send.once("interrupted").submit()
        await preparing.get(), await preparing.get()
        await app.cancel(command.id)
        assert (await app.wait(command.id)).state == "cancelled"
    ready.set()
    async with app:
        await send.once("interrupted").run()
    assert effects == ["interrupted"]


async def test_a_thread_cannot_enter_its_block_after_a_cancel_or_its_deadline(app):
    ready, started, effects = threading.Event(), [], []

    def send(ctx):
        started.append(ctx.key)
        ready.wait(60)
        with ctx.irreversible():
            effects.append(ctx.key)

    hasty = app.action(name="hasty", prepares=True, timeout=0.3, max_attempts=1)(send)
    patient = app.action(name="patient", prepares=True)(send)
    async with app:
        command = await patient.once("cancelled").submit()
        with pytest.raises(semel.Failed):
            await hasty.once("overdue").run()
        await eventually(lambda: "cancelled" in started)
        await app.cancel(command.id)
        ready.set()
    assert [found.state for found in await app.list()] == ["cancelled", "failed"]
    assert effects == []
