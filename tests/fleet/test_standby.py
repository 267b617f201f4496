"""A real synchronous standby that goes away, and an operator who ends the commits that wait."""

import asyncio
import contextlib
import time

import pytest

import semel
from tests.support.scripted import scripted
from tests.support.servers import Postgres, Standby
from tests.support.waiting import eventually, eventually_sync

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
ENDINGS = ["pg_cancel_backend", "pg_terminate_backend"]


class Pair:
    def __init__(self, primary, standby):
        self.primary, self.standby, self.away = primary, standby, False

    def set_standby(self, name):
        """Naming one that is not there is the standby going away, without a restart's delay."""
        self.primary.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        self.primary.execute("SELECT pg_reload_conf()")
        state = [("sync" if name == "*" else "async",)]
        eventually_sync(
            lambda: self.primary.execute("SELECT sync_state FROM pg_stat_replication") == state
        )

    async def end_waits(self, how, until, times=6):
        """Ends commits as they wait, until so many have been tried again or `until()` is true."""
        ended = 0

        def enough():
            nonlocal ended
            ended += bool(self.primary.execute(f"SELECT {how}(pid) {WAITING}"))
            return ended >= times or until()

        await eventually(enough)


@contextlib.contextmanager
def new_pair():
    with Postgres(client_min_messages="error") as primary, Standby(primary) as standby:
        pair = Pair(primary, standby)
        pair.set_standby("*")
        yield pair


@pytest.fixture(scope="module")
def shared_pair():
    with new_pair() as pair:
        yield pair


@pytest.fixture
def pair(shared_pair):
    shared_pair.set_standby("*")
    return shared_pair


@contextlib.asynccontextmanager
async def standby_away(pair):
    pair.set_standby("absent")
    try:
        yield
    finally:
        pair.set_standby("*")


@pytest.fixture
def app(pair):
    return semel.App("shop", url=pair.primary.new_database(), lease=600)


@pytest.mark.parametrize("how", ENDINGS)
@pytest.mark.parametrize("way", ["run", "lane", "claim"])
async def test_no_handler_starts_on_a_begin_that_the_standby_lacks(pair, app, how, way):
    pay, target = scripted(app)
    async with app:
        await pay.once("warm").run()
        if way == "claim":
            await pay.once("k", delay=1).submit()
        async with standby_away(pair):
            options = {"lane": "one"} if way == "lane" else {}
            call = None if way == "claim" else asyncio.create_task(pay.once("k", **options).run())
            begun = "SELECT 1 FROM semel_commands WHERE key = 'k' AND (attempt > 0 OR lane > '')"
            database = app._binding.engine.url.rpartition("/")[2]
            await pair.end_waits(how, lambda: pair.primary.execute(begun, database), times=10**6)
            await pair.end_waits(how, lambda: len(target.calls) > 1)
            assert len(target.calls) == 1
        with contextlib.suppress(semel.Unavailable):
            await (call or asyncio.sleep(0))
        assert await pay.once("k").run() == "receipt-2"
    assert len(target.effects) == 2


@pytest.mark.parametrize("how", ENDINGS)
async def test_no_effect_follows_an_entry_that_the_standby_lacks(pair, app, how):
    prepared, go, effects = asyncio.Event(), asyncio.Event(), []

    @app.action(prepares=True, backoff=0)
    async def pay(ctx) -> None:
        prepared.set()
        await go.wait()
        async with ctx.irreversible():
            effects.append(ctx.key)

    async with app:
        await pay.once("k").submit()
        await prepared.wait()
        async with standby_away(pair):
            go.set()
            await pair.end_waits(how, lambda: effects)
            assert effects == []
        await pay.once("k").run()
    assert effects == ["k"]


@pytest.mark.parametrize("how", ENDINGS)
async def test_nobody_is_told_an_outcome_that_the_standby_lacks(pair, app, how):
    entered, go = asyncio.Event(), asyncio.Event()

    async def pay(ctx) -> str:
        entered.set()
        await go.wait()
        return "paid"

    async def answer(action):
        while True:
            with contextlib.suppress(semel.Unavailable):
                return await action.once("k").run()

    ours = app.action(pay)
    async with app:
        url = app._binding.engine.url
        other = semel.App("shop", url=url)
        theirs = other.action(pay)
        async with other.open(work=False):
            callers = [asyncio.create_task(answer(ours))]
            await entered.wait()
            callers.append(asyncio.create_task(answer(theirs)))
            await eventually(lambda: other._binding.engine.ledger._watcher.is_watching)
            async with standby_away(pair):
                go.set()
                done = "SELECT 1 FROM semel_commands WHERE state = 'succeeded'"
                await pair.end_waits(
                    how, lambda: pair.primary.execute(done, url.rpartition("/")[2]), times=10**6
                )
                callers.append(asyncio.create_task(answer(theirs)))  # a replay
                await pair.end_waits(how, lambda: any(c.done() for c in callers), times=12)
                assert not any(caller.done() for caller in callers)
            assert await asyncio.gather(*callers) == ["paid"] * 3


async def test_a_decision_that_the_standby_lacks_is_not_confirmed(pair, app):
    pay, _ = scripted(app)
    async with app.open(work=False):
        command = await pay.once("k").submit()
        async with standby_away(pair):
            cancel = asyncio.create_task(app.cancel(command.id))
            await pair.end_waits("pg_cancel_backend", cancel.done, times=10**6)
            with pytest.raises(semel.Unavailable, match="standby"):
                await cancel


async def test_a_url_with_two_hosts_follows_a_failover_and_the_key_runs_once():
    with new_pair() as pair:
        primary, standby = pair.primary, pair.standby
        both = f"postgresql://postgres@127.0.0.1:{standby.port},127.0.0.1:{primary.port}/postgres"
        app = semel.App("shop", url=both, lease=600)
        pay, target = scripted(app)
        async with app:
            await pay.once("before").run()
            standby.stop()
            call = asyncio.create_task(pay.once("k").run())
            await pair.end_waits("pg_cancel_backend", call.done)
            primary.stop()
            standby.start()
            standby.promote()
            with contextlib.suppress(semel.Unavailable):
                await call
            give_up_at = time.monotonic() + 60
            while time.monotonic() < give_up_at:
                with contextlib.suppress(semel.Unavailable):
                    assert await pay.once("k").run() == "receipt-2"
                    break
            assert await pay.once("before").run() == "receipt-1"
        assert len(target.effects) == 2
