import asyncio
import contextlib
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest

import semel
from semel.core.command import moment
from tests.support.scripted import outcomes, scripted
from tests.support.waiting import eventually


async def test_leaving_lets_running_commands_finish_inside_the_lifespan(url):
    events, started = [], asyncio.Event()

    @contextlib.asynccontextmanager
    async def lifespan(app):
        events.append("open")
        yield "pool"
        events.append("close")

    app = semel.App("shop", url=url, lifespan=lifespan)
    loop = asyncio.get_running_loop()

    @app.action
    async def use(ctx) -> bool:
        started.set()
        await eventually(lambda: ctx.stop_requested)
        events.append(ctx.deps)
        return asyncio.get_running_loop() is loop

    for key, opening in (("a", app), ("b", app.open(deps="fake"))):
        started.clear()
        async with opening:
            await use.once(key).submit()
            await started.wait()
            with pytest.raises(semel.InvalidInput, match="already open"):
                await app.__aenter__()
    assert events == ["open", "pool", "close", "fake"]
    assert [command.result for command in await app.list()] == [True, True]
    with pytest.raises(semel.ShuttingDown):
        await use.once("c").submit()


async def test_around_wraps_every_attempt_on_the_handlers_own_thread(app):
    events = []

    @app.around
    def tidy(ctx):
        if ctx.attempt == 1:
            raise OSError("no connection")
        try:
            yield
        finally:
            events.append(threading.get_ident())
        raise OSError("a wrapper's late failure changes nothing")

    @app.action(backoff=0)
    def pay(ctx) -> int:
        if ctx.attempt == 2:
            raise semel.Retry()
        return threading.get_ident()

    async with app:
        assert await pay.once("k").run() == events[1] != threading.get_ident()
        assert outcomes(await app.get(pay, "k")) == ["nothing", "nothing", "happened"]


async def test_an_around_that_swallows_an_error_does_not_make_a_success(app):
    pay, _ = scripted(app, OSError("reset"))

    @app.around
    async def swallow(ctx):
        with contextlib.suppress(OSError):
            yield

    async with app:
        with pytest.raises(semel.InDoubt):
            await pay.once("k").run()


async def test_an_app_never_opened_only_submits_and_waits(url, monkeypatch, caplog):
    monkeypatch.setattr("semel.runtime.waiting._LOOK_FOR_WORKERS_SECONDS", 0.05)
    web, worker = semel.App("shop"), semel.App("shop")
    monkeypatch.setenv("SEMEL_URL", url)
    (pay, here), (_, there) = scripted(web), scripted(worker)
    waiting = asyncio.create_task(asyncio.to_thread(pay.once("k").run_sync))
    await eventually(lambda: "no live worker serves" in caplog.text)
    async with worker:
        assert await waiting == "receipt-1"
    async with web.open(work=False):
        assert (await pay.once("b").submit()).state == "pending"
    assert (here.effects, there.effects) == ([], [1])


async def test_the_target_sees_one_token_through_retries_a_restart_and_a_rename(app, url):
    pay, before = scripted(app, semel.Retry(), semel.Retry(after="1h"))
    async with app:
        waiting = await pay.once("waiting").submit()
        await app.drain()
        await pay.once("done").run()
    renamed = semel.App("shop", url=url)
    payout, after = scripted(renamed, name="payout", renamed_from="pay")
    async with renamed:
        assert await payout.once("done").run() == "receipt-1"
        assert after.calls == []
        await renamed.retry(waiting.id)
        await payout.once("waiting").run()
        assert [command.action for command in await renamed.list(action=payout)] == ["payout"] * 2
    assert before.calls[:2] + after.calls == [waiting.token] * 3


async def test_commands_that_a_worker_cannot_serve_stay_pending(app, url, caplog):
    newer = semel.App("shop", url=url)
    stranger, _ = scripted(newer, name="stranger")

    @newer.action(name="pay")
    async def pay_in_words(ctx, cents: str): ...

    async with newer.open(work=False):
        await stranger.once("unknown").submit()
        await pay_in_words.once("undecodable").submit("many")
        await pay_in_words.once("fine").submit("7")
    _, target = scripted(app)
    async with app:
        await app.drain()
        unknown, undecodable, fine = await app.list()
    assert [unknown.state, undecodable.state, fine.state] == ["pending", "pending", "succeeded"]
    assert (unknown.attempts, undecodable.attempts, target.effects) == ((), (), [7])
    assert "cannot decode" in undecodable.reason and "stays pending" in caplog.text


async def test_no_more_is_begun_than_there_are_slots(url):
    app, release, started = semel.App("shop", url=url, concurrency=3), asyncio.Event(), []

    @app.action
    async def slow(ctx):
        started.append(ctx.key)
        await release.wait()

    async with app:
        callers = asyncio.gather(*(slow.once(str(n)).run() for n in range(10)))

        async def all_accepted():
            return len(started) >= 3 and len(await app.list()) == 10

        await eventually(all_accepted)
        assert len(await app.list(state="running")) == 3
        release.set()
        await callers
    assert len(started) == 10


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"idempotant": True}, TypeError, "did you mean 'idempotent'"),
        ({"timeout": 0}, semel.InvalidInput, "timeout must be above zero"),
        ({"max_attempts": 0}, semel.InvalidInput, "max_attempts must be"),
        ({"retry_on": "OSError"}, semel.InvalidInput, "exception classes"),
        ({"doubt": "retry"}, semel.InvalidInput, "doubt must be"),
        ({"name": "semel.pay"}, semel.InvalidInput, "kept for semel"),
    ],
)
def test_a_bad_declaration_names_its_cause(options, error, words):
    with pytest.raises(error, match=words):
        scripted(semel.App("shop"), **options)


async def test_a_plain_decorator_around_an_async_hook_is_awaited(app):
    pay, _ = scripted(app)
    heard = []

    async def tell(ctx, command):
        heard.append(command.key)

    pay.on("succeeded", name="tell")(lambda *args: tell(*args))
    async with app:
        await pay.once("k").run()
        await app.drain()
    assert heard == ["k"]


def test_a_hook_must_take_the_context_and_the_command():
    with pytest.raises(semel.InvalidInput, match=r"must take \(ctx, command\)"):
        semel.App("shop").on("failed")(lambda command: None)


async def test_the_longest_delay_can_be_shown(sqlite_url):
    app = semel.App("shop", url=sqlite_url)
    pay, _ = scripted(app)
    async with app:
        command = await pay.once("k", delay=datetime.max.replace(tzinfo=UTC)).submit()
    assert moment(command._record.due_at).year == 9999


@pytest.mark.parametrize("given", [Path("ledger.db"), "sqlite:///~no-such-user/ledger.db"])
def test_a_url_that_names_no_file_is_refused(given):
    with pytest.raises(semel.InvalidInput):
        semel.App("shop", url=given).sync.list()
