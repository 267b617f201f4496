"""The wall clock is stepped under a SQLite ledger. PostgreSQL's workers never read their own."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

import semel
from semel.host import Host
from semel.operations.feed import Feed
from tests.support.scripted import connect, in_doubt, lost_reply, scripted, sql
from tests.support.waiting import eventually, reaches

HOUR = 3_600


class Clock:
    stepped = passed = 0.0

    def step(self, seconds):
        self.stepped += seconds

    def let_pass(self, seconds):
        self.passed += seconds

    def date(self, **later):
        return datetime.fromtimestamp(Host().time(), UTC) + timedelta(**later)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(Host, "time", lambda _: time.time() + clock.stepped + clock.passed)
    monkeypatch.setattr(Host, "uptime", lambda _: time.monotonic() + clock.passed, raising=False)
    return clock


@pytest.fixture
def app(sqlite_url):
    return semel.App("shop", url=sqlite_url)


async def beats(app, count=3):
    """After each heartbeat the worker judges leases and deadlines."""
    lease = app._binding.engine.worker.lease
    for _ in range(count):
        before = lease.valid_until
        lease.beat_soon()
        await eventually(lambda before=before: lease.valid_until > before)


async def state(app, key):
    return (await app.get("pay", key)).state


@pytest.mark.parametrize("restart", [False, True])
async def test_a_step_forward_does_not_end_the_wait_for_absence(app, sqlite_url, clock, restart):
    pay, target = scripted(app, lost_reply())
    asked = []

    @pay.check(trust_absence_after=100)
    async def not_listed_yet(ctx, cents: int = 1):
        asked.append(ctx.key)
        return semel.DidNotHappen()

    async def is_asked_twice_more():
        before = len(asked)

        def enough():
            sql(sqlite_url, "UPDATE semel_commands SET check_at = 0 WHERE check_at IS NOT NULL")
            return len(asked) >= before + 3 or len(target.calls) > 1

        await eventually(enough)

    async with app:
        await in_doubt(pay)
        if not restart:
            clock.step(120)
            await is_asked_twice_more()
    if restart:
        clock.step(120)
    async with app:
        await is_asked_twice_more()
        assert len(target.calls) == 1
        clock.let_pass(101)
        await reaches(app, "pay", "k", "succeeded")


async def test_a_step_back_during_a_check_does_not_make_its_no_count(app, clock):
    pay, target = scripted(app, lost_reply())

    @pay.check(trust_absence_after=100)
    async def not_listed_yet(ctx, cents: int = 1):
        clock.step(-HOUR)
        return semel.DidNotHappen()

    async with app:
        await in_doubt(pay)
    assert len(target.calls) == 1


@pytest.mark.parametrize("step", [-HOUR, HOUR])
async def test_a_rate_keeps_its_period(app, clock, step):
    pay, target = scripted(app, rate="1/m")
    unlimited, others = scripted(app, name="unlimited")
    async with app:
        await pay.once("first").run()
        await pay.once("second").submit()
    clock.step(step)
    async with app:
        # The dispatcher has looked at every action by the time it has run this one.
        await unlimited.once("k").submit()
        await eventually(lambda: others.calls)
        await beats(app)
        assert len(target.calls) == 1
    clock.let_pass(61)
    async with app:
        await eventually(lambda: len(target.calls) == 2, 20)


@pytest.mark.parametrize("step", [-HOUR, HOUR])
async def test_a_window_ends_by_whichever_clock_ends_it_sooner(app, clock, step):
    pay, target = scripted(app, lost_reply(), idempotent="10m", backoff=300)
    async with app:
        await pay.once("k").submit()
        await eventually(lambda: target.calls)
    clock.step(step)
    clock.let_pass(601 if step < 0 else 0)
    async with app:
        await reaches(app, "pay", "k", "in_doubt")
    assert len(target.calls) == 1


async def test_a_step_forward_ends_no_deadline_and_no_lease(app, sqlite_url, clock):
    entered, go = asyncio.Event(), asyncio.Event()

    @app.action
    async def pay(ctx) -> None:
        entered.set()
        await go.wait()

    async with app, semel.App("shop", url=sqlite_url) as other:
        await pay.once("k").submit()
        await entered.wait()
        clock.step(HOUR)
        await beats(other, 4)
        found = await state(app, "k")
        go.set()
        assert found == "running"
        done = await reaches(app, "pay", "k", "succeeded")
    assert [line.event for line in done.history] == ["accepted", "began", "happened"]


async def test_after_a_step_forward_a_date_has_come_but_a_delay_has_not(app, clock):
    pay, _ = scripted(app)
    async with app:
        await pay.once("duration", delay="30m", start_within="5m").submit()
        await pay.once("date", delay=clock.date(minutes=30)).submit()
        clock.step(HOUR)
        await reaches(app, "pay", "date", "succeeded")
        await app.drain()
        assert await state(app, "duration") == "pending"
        clock.let_pass(30 * 60)
        await reaches(app, "pay", "duration", "succeeded")


async def test_after_a_step_back_only_a_date_is_further_off(app, clock):
    pay, _ = scripted(app)
    async with app.open(work=False):
        await pay.once("due").submit()
        await pay.once("duration", delay="30m").submit()
        await pay.once("date", delay=clock.date(minutes=30)).submit()
    clock.step(-HOUR)
    clock.let_pass(30 * 60)
    async with app:
        await app.drain()
        states = [await state(app, key) for key in ("due", "duration", "date")]
        assert states == ["succeeded", "succeeded", "pending"]
        clock.let_pass(HOUR)
        await reaches(app, "pay", "date", "succeeded")


async def test_a_callers_transaction_between_the_step_and_the_next_write(app, sqlite_url, clock):
    pay, _ = scripted(app)
    async with app.open(work=False):
        await pay.once("first").submit()
        clock.step(HOUR)
        with connect(sqlite_url) as connection:
            connection.execute("BEGIN")
            await pay.once("k", tx=connection).submit()
            connection.execute("COMMIT")
    async with app:
        await app.drain()
        assert await state(app, "k") == "succeeded"


async def test_a_machine_that_boots_with_its_clock_behind_is_not_frozen(app, clock, monkeypatch):
    pay, target = scripted(app, rate="1/m")
    async with app:
        await pay.once("first").run()
        await pay.once("second").submit()
    monkeypatch.setattr(Host, "boot_id", lambda _: "the next boot", raising=False)
    clock.step(-HOUR)
    async with app:
        await beats(app)
        assert len(target.calls) == 1
    clock.let_pass(61)
    async with app:
        await eventually(lambda: len(target.calls) == 2, 20)


async def test_the_event_stream_goes_on_after_a_step_back(app, clock):
    pay, _ = scripted(app)
    async with app:
        feed = await Feed.from_now(app._binding.engine)
        await pay.once("before").run()
        assert [change.key for change in await feed.read()] == ["before"]
        clock.step(-HOUR)
        await pay.once("after").run()
        assert "after" in [change.key for change in await feed.read()]
