import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr

import semel
from semel.core.command import as_json
from semel.core.identity import token
from tests.support.scripted import ends, outcomes, scripted
from tests.support.waiting import reaches


class Receipt(BaseModel):
    total: Decimal
    at: datetime


@pytest.mark.parametrize("threaded", [False, True])
async def test_a_key_acts_once_however_many_call_it(app, threaded):
    pay, target = scripted(app, threaded=threaded)
    async with app:
        answers = await asyncio.gather(*(pay.once("k").run(cents=5) for _ in range(100)))
        repeat = await pay.once("k", actor="ignored", delay="1h").submit(5)
    assert (set(answers), target.effects) == ({"receipt-1"}, [5])
    assert (repeat.state, repeat.replayed, repeat.actor) == ("succeeded", True, None)
    assert (repeat.args, repeat.result, outcomes(repeat)) == (
        {"cents": 5},
        "receipt-1",
        ["happened"],
    )
    assert [line.event for line in repeat.history] == ["accepted", "began", "happened"]
    assert repeat.created_at <= repeat.finished_at


async def test_other_arguments_are_refused_and_change_nothing(app):
    pay, target = scripted(app)
    async with app:
        await pay.once("k").run(cents=5)
        before = await app.get("pay", "k")
        for call in (pay.once("k").run, pay.once("k").submit):
            with pytest.raises(semel.KeyConflict, match="cents"):
                await call(cents=6)
        with pytest.raises(semel.KeyConflict):
            await pay.once("k").run()
        assert await app.command(before.id) == before
    assert target.effects == [5]


async def test_keys_are_exact_and_belong_to_one_action_of_one_app(app, url):
    other = semel.App("other", url=url)
    declared = [scripted(app), scripted(app, name="refund"), scripted(other)]
    keys = ["k", "K", "k ", "é", "e\u0301", "'; --%_\n", "💸" * 255]
    async with app, other:
        for action, target in declared:
            await asyncio.gather(*(action.once(key).run() for key in keys * 2))
            assert len(set(target.calls)) == len(target.effects) == len(keys)
        assert await other.command((await app.get("pay", "k")).id) is None


async def test_bad_input_accepts_nothing(app):
    pay, _ = scripted(app)
    async with app:
        for key in ("", "k" * 256, 7, "a\0b"):
            with pytest.raises(semel.InvalidInput, match="the key"):
                pay.once(key)
        with pytest.raises(semel.InvalidInput, match="time zone"):
            pay.once("k", delay=datetime(2030, 1, 1))
        for arguments in ({"cents": "many"}, {"cent": 1}):
            with pytest.raises(semel.InvalidInput, match="cent"):
                await pay.once("k").run(**arguments)
        with pytest.raises(TypeError, match=r"pay\.once\(key\)\.run"):
            pay(cents=1)
        assert await app.list() == []


async def test_a_result_has_its_type_on_the_first_call_and_on_replay(app):
    @app.action
    async def bill(ctx, total: Decimal, scan: bytes) -> Receipt:
        assert scan == b"\0\xff"
        return {"total": total, "at": datetime.now(UTC)}

    async with app:
        first = await bill.once("k").run(Decimal("0.10"), b"\0\xff")
    async with app:
        assert await bill.once("k").run(scan=b"\0\xff", total=Decimal("0.1")) == first
    assert isinstance(first, Receipt) and str(first.total) == "0.10"


async def test_an_unstorable_result_is_still_a_success(app):
    results = {"odd": object(), "large": "x" * 2**20}

    @app.action
    async def fetch(ctx):
        return results.pop(ctx.key)

    async with app:
        for key in ["odd", "large"] * 2:
            command = await ends(semel.ResultUnavailable, fetch, key)
            assert (command.state, len(command.attempts)) == ("succeeded", 1)


async def test_a_secret_reaches_the_handler_and_nothing_else(app, caplog):
    @app.action
    async def login(ctx, password: SecretStr):
        raise OSError(f"rejected {password.get_secret_value()}")

    async with app:
        command = await ends(semel.InDoubt, login, password=SecretStr("hun" + "ter2"))
    assert command.args["password"].get_secret_value() == "hunter2"
    assert command.reason == "OSError: rejected **********"
    assert "hunter2" not in f"{as_json(command)} {caplog.text}"


async def test_a_caller_that_stops_waiting_does_not_stop_the_command(app):
    started, release = asyncio.Event(), asyncio.Event()

    @app.action
    async def slow(ctx) -> str:
        started.set()
        await release.wait()
        return ctx.key

    async with app:
        caller = asyncio.create_task(slow.once("left").run())
        await started.wait()
        caller.cancel()
        with pytest.raises(semel.StillRunning) as caught:
            await slow.once("bored", wait=0.01).run()
        with pytest.raises(semel.StillRunning):
            await app.wait(caught.value.command.id, timeout=0.01)
        release.set()
        await app.drain()
        assert [(c.result, len(c.attempts)) for c in await app.list()] == [
            ("left", 1),
            ("bored", 1),
        ]


async def test_the_context_describes_the_attempt_and_keeps_notes(app):
    seen = []

    @app.action(timeout="1h", backoff=0)
    async def job(ctx):
        seen.append((ctx.key, ctx.attempt, ctx.actor, ctx.token, ctx.notes, ctx.stop_requested))
        assert timedelta(minutes=55) < ctx.deadline - datetime.now(UTC) < timedelta(minutes=61)
        if ctx.attempt == 1:
            await ctx.note(remote="j-7")
            raise semel.Retry("queued")
        await asyncio.to_thread(ctx.note_sync, page=2)
        with pytest.raises(semel.InvalidInput, match="over the limit"):
            await ctx.note(large="x" * 70_000)

    async with app:
        await job.once("k", actor="billing").run()
        assert (await app.get(job, "k")).notes == {"remote": "j-7", "page": 2}
    expected = token("shop", "job", "k", 0)
    assert seen == [
        ("k", 1, "billing", expected, {}, False),
        ("k", 2, "billing", expected, {"remote": "j-7"}, False),
    ]


async def test_a_command_delayed_by_ten_leases_runs_once(url):
    app = semel.App("shop", url=url, lease=0.1)
    pay, target = scripted(app, max_attempts=1)
    async with app:
        await pay.once("far", delay=datetime.now(UTC) + timedelta(days=1)).submit()
        command = await pay.once("k", delay="1s").submit()

        # So short a lease may lapse on a busy machine, which can only cause a doubt.
        while (command := await app.wait(command.id)).state == "in_doubt":
            await asyncio.sleep(0.01)
        assert (await app.get(pay, "far")).state == "pending"
    assert command.attempts[0].began_at - command.created_at >= timedelta(seconds=0.999)
    assert (command.state, target.effects) == ("succeeded", [1])


async def test_an_update_that_is_too_old_is_cancelled_and_never_sent(app):
    pay, target = scripted(app)
    async with app:
        await app.pause(pay)
        await pay.once("k", start_within="20ms").submit()
        await reaches(app, pay, "k", "cancelled")
        await app.resume(pay)
        assert "start_within" in (await ends(semel.Cancelled, pay)).reason
        late = datetime.now(UTC) - timedelta(hours=1)
        with pytest.raises(semel.Cancelled):
            await pay.once("missed", delay=late, start_within="1m").run()
        assert target.calls == []
        assert await pay.once("fresh", start_within="1h").run() == "receipt-1"


async def test_listing_filters_and_pages_in_order_of_acceptance(app):
    pay, _ = scripted(app, semel.Refused("no"))
    async with app:
        await ends(semel.Failed, pay, "b/1")
        for key in ("a%2", "b/3", "a/4"):
            await pay.once(key).run()

        async def keys(**search):
            return [command.key for command in await app.list(**search)]

        assert await keys(state="failed") == ["b/1"]
        assert await keys(key_prefix="a%") == ["a%2"]
        assert await keys(action="other") == []
        second = (await app.list(limit=2))[-1]
        assert await keys(action=pay, after=second.id) == ["b/3", "a/4"]
        with pytest.raises(semel.InvalidInput, match="in_doubt"):
            await app.list(state="doubtful")


@pytest.mark.parametrize("threaded", [False, True])
def test_sync_callers(app, threaded):
    pay, target = scripted(app, threaded=threaded)
    with app:
        assert pay.once("a").run_sync(cents=1) == pay.once("a").run_sync(1) == "receipt-1"
        command = pay.once("b").submit_sync(cents=2)
        assert not command.replayed
        assert app.sync.wait(command.id).result == "receipt-2"
        assert [found.key for found in app.sync.list()] == ["a", "b"]
        assert app.sync.get("pay", "c") is None
    assert target.effects == [1, 2]


async def test_a_blocking_call_on_the_workers_loop_is_an_error_and_not_a_hang(app):
    pay, _ = scripted(app)
    async with app:
        with pytest.raises(semel.InvalidInput, match="would block the event loop"):
            pay.once("k").run_sync()
        assert await asyncio.to_thread(pay.once("k").run_sync) == "receipt-1"
