"""The server restarts, a pooler stands in between, hints stop, and clocks are wrong."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

import semel
from tests.fleet.bank import submit
from tests.fleet.processes import Fleet, all_succeeded, heartbeat_of, kill
from tests.support.declared import action_named
from tests.support.servers import Postgres
from tests.support.waiting import eventually, reaches

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def own_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def own_fleet(own_server, tmp_path):
    with contextlib.closing(Fleet(tmp_path, own_server.new_database())) as fleet:
        yield fleet


async def test_an_immediate_stop_under_load_loses_and_repeats_nothing(own_server, own_fleet):
    fleet, accepted, answered, enough = own_fleet, [], {}, asyncio.Event()
    await asyncio.gather(fleet.start(concurrency=8), fleet.start(concurrency=8))
    app = fleet.app()
    payout = action_named(app, "payout")

    async def keep_calling(name, method):
        for key in (f"{name}-{number}" for number in range(800)):
            while key not in answered:
                with contextlib.suppress(semel.Unavailable, semel.InDoubt):
                    answered[key] = await getattr(payout.once(key), method)()
            accepted.append(key)
            if enough.is_set():
                return
            await asyncio.sleep(0.01)

    async def more_effects():
        goal = fleet.bank.effects().total() + 100
        await eventually(lambda: fleet.bank.effects().total() >= goal)

    async with app:
        callers = asyncio.gather(*(keep_calling(n, ["run", "submit"][n % 2]) for n in range(12)))
        for _ in range(2):
            await more_effects()
            await asyncio.to_thread(own_server.stop)
            await asyncio.to_thread(own_server.start)
        await more_effects()
        enough.set()
        await callers
        commands = await all_succeeded(app, accepted)
    assert fleet.bank.effects() == dict.fromkeys(accepted, 1)
    assert all(c.result == f"receipt-{c.key}" and not c.conflict for c in commands)


async def test_an_outcome_waits_out_an_outage_longer_than_the_lease(own_server, own_fleet):
    fleet = own_fleet
    await fleet.start(stall="before", lease=1)
    async with fleet.app().open(work=False) as app:
        await submit(app, "k")
        await eventually(fleet.bank.waiting)
        await asyncio.to_thread(own_server.stop)
        try:
            fleet.bank.open_gate()
            await eventually(fleet.bank.effects)
            with pytest.raises(semel.Unavailable):
                await submit(app, "refused")
        finally:
            await asyncio.to_thread(own_server.start)
        assert (await reaches(app, "payout", "k", "succeeded")).result == "receipt-k"
        await app.wait((await submit(app, "refused")).id)
    assert fleet.bank.effects() == {"k": 1, "refused": 1}


async def test_a_workflow_cannot_mistake_an_outage_for_its_childs_failure(own_server):
    app = semel.App("shop", url=own_server.new_database())
    sent, gate, pass_is_over = [], asyncio.Event(), asyncio.Event()

    @app.action(timeout=200)
    async def send(ctx, text: str) -> str:
        sent.append(text)
        await gate.wait()
        return text

    @app.workflow(max_attempts=1)
    async def with_fallback(ctx) -> str:
        try:
            return await send.once(ctx.child_key("first"), lane="a").run(text="first")
        except Exception:
            return "the first was not sent"
        finally:
            pass_is_over.set()

    async with app:
        command = await with_fallback.once("k").submit()
        await eventually(lambda: sent)
        await asyncio.to_thread(own_server.stop)
        try:
            await pass_is_over.wait()
        finally:
            gate.set()
            await asyncio.to_thread(own_server.start)
        assert (await app.wait(command.id)).result == "first"
    assert sent == ["first"]


async def test_polling_carries_on_without_listen_and_listening_comes_back(postgres, postgres_fleet):
    fleet, database = postgres_fleet, postgres_fleet.url.rpartition("/")[2]
    mine = f"FROM pg_stat_activity WHERE datname = '{database}'"

    def listeners():
        return postgres.execute(f"SELECT pid {mine} AND query LIKE 'LISTEN%'")

    await fleet.start()
    async with fleet.app().open(work=False) as app:
        ((dropped,),) = await eventually(listeners)
        postgres.execute(f"SELECT pg_terminate_backend({dropped})")
        await eventually(lambda: set(listeners()) - {(dropped,)})

        # With every connection cut and a change that sends no hint, only polling can find it.
        await app.submit_many("payout", {"k": {}}, delay="1h")
        postgres.execute(f"SELECT pg_terminate_backend(pid) {mine}")
        with psycopg.connect(fleet.url) as connection:
            connection.execute("UPDATE semel_commands SET due_at = 0, facts_text = NULL")
        await eventually(fleet.bank.effects)
        await reaches(app, "payout", "k", "succeeded")
    assert fleet.bank.effects() == {"k": 1}


async def test_a_fleet_behind_pgbouncer_gives_the_same_answers(postgres_fleet, pgbouncer_url):
    fleet, settings = postgres_fleet, {"url": pgbouncer_url, "hook": True}
    await asyncio.gather(fleet.start(**settings), fleet.start(**settings))
    plain, queued = ([f"{name}{number}" for number in range(40)] for name in "pq")
    async with fleet.app(**settings) as app:
        await app.submit_many("payout", {key: {} for key in plain})
        await app.submit_many("payout", {"lost": {"lose_reply": True}}, lane="a")
        await app.submit_many("payout", {key: {} for key in queued}, lane="a")
        assert len((await app.wait((await submit(app, "w", "three")).id)).result) == 3
        with pytest.raises(semel.KeyConflict):
            await submit(app, "lost")
        await eventually(lambda: fleet.bank.read("pages"))
        await app.resolve((await app.get("payout", "lost")).id, semel.Happened("found"))
        await all_succeeded(app, plain + queued)
        assert (await submit(app, "p3")).result == "receipt-p3"
    children = [f"three/w/{name}" for name in "abc"]
    assert fleet.bank.effects() == dict.fromkeys([*plain, *queued, *children, "lost"], 1)
    assert [key for key in fleet.bank.effects() if key in queued] == queued


async def test_clocks_wrong_by_an_hour_change_nothing(postgres_fleet):
    fleet, keys = postgres_fleet, {f"k{number}": {} for number in range(8)}
    settings = {"stall": "after", "concurrency": 4, "trust": 0}
    fast, slow = await asyncio.gather(
        fleet.start(clock_wrong_by=3_600, **settings),
        fleet.start(clock_wrong_by=-3_600, **settings),
    )
    async with fleet.app().open(work=False) as app:
        await app.submit_many("payout", {"in half an hour": {}}, delay="30m")
        await app.submit_many("payout", keys, start_within="30m")
        await eventually(lambda: len(fleet.bank.waiting()) == 8)

        # After each heartbeat a worker judges the deadlines and leases of all.
        since = datetime.now(UTC).timestamp()

        async def both_have_judged():
            return min([(await heartbeat_of(w, app)).seen_at for w in (fast, slow)]) > since + 1

        await eventually(both_have_judged)
        assert len(await app.list(state="running")) == 8
        fleet.bank.open_gate()
        commands = await all_succeeded(app, keys)
    assert fleet.bank.effects() == dict.fromkeys(keys, 1)
    for command in commands:
        assert [line.event for line in command.history] == ["accepted", "began", "happened"]
        assert abs(command.finished_at - datetime.now(UTC)) < timedelta(minutes=10)


async def test_a_slow_clock_does_not_hide_that_a_fast_worker_has_died(postgres_fleet):
    fleet = postgres_fleet
    fast = await fleet.start(clock_wrong_by=3_600, stall="after", lease=1, elsewhere=True)
    async with fleet.app().open(work=False) as app:
        await submit(app, "k")
        await eventually(fleet.bank.waiting)
        kill(fast)
        await fleet.start(clock_wrong_by=-3_600)
        await reaches(app, "payout", "k", "in_doubt")
    assert fleet.bank.effects() == {"k": 1}
