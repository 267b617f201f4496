"""A row that another transaction holds stalls no neighbour, even one in the same group commit."""

import asyncio
import contextlib

import psycopg
import pytest

import semel
from tests.support.waiting import eventually, reaches

NEIGHBOURS = [f"n{number}" for number in range(20)]


@pytest.fixture(params=["postgres_url", "pgbouncer_url"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def holding(postgres_url):
    @contextlib.contextmanager
    def holding(sql):
        with psycopg.connect(postgres_url) as connection:
            assert connection.execute(sql).rowcount == 1
            yield
            connection.rollback()

    return holding


class Shop:
    def __init__(self, app):
        self.sent, self.gate = [], asyncio.Event()
        self.send = app.action(name="send", timeout=100)(self._send)
        self.limited = app.action(name="limited", rate="100/s")(self._send)

    async def _send(self, ctx, wait: bool = False) -> str:
        self.sent.append(ctx.key)
        if wait:
            await self.gate.wait()
        return ctx.key

    def run_all(self, **args):
        return asyncio.gather(*(self.send.once(key).run(**args) for key in NEIGHBOURS))


@pytest.fixture
def shop(app):
    return Shop(app)


async def test_a_blocked_outcome_is_kept_while_the_others_go_through(app, shop, holding):
    async with app:
        blocked = asyncio.create_task(shop.send.once("held").run(wait=True))
        others = shop.run_all(wait=True)
        await eventually(lambda: len(shop.sent) == 21)
        with holding("SELECT FROM semel_commands WHERE key = 'held' FOR UPDATE"):
            shop.gate.set()
            assert await others == NEIGHBOURS
            assert not blocked.done()
        assert await blocked == "held"
    assert sorted(shop.sent) == sorted(["held", *NEIGHBOURS])


async def test_a_key_in_an_open_transaction_blocks_only_its_own_repeat(app, shop, holding):
    async with app:
        with holding(
            "INSERT INTO semel_commands (id, app, action, key, created_at, terms_text, changed_at,"
            " state, version, attempt, live)"
            " VALUES ('x', 'shop', 'send', 'held', 0, '{}', 0, 'pending', 1, 0, 0)"
        ):
            blocked = asyncio.create_task(shop.send.once("held").run())
            assert await shop.run_all() == NEIGHBOURS
            assert "held" not in shop.sent
        with contextlib.suppress(semel.Unavailable):
            await blocked
        assert await shop.send.once("held").run() == "held"
    assert sorted(shop.sent) == sorted(["held", *NEIGHBOURS])


async def test_claiming_passes_over_a_locked_command(app, shop, holding):
    async with app.open(work=False):
        await app.submit_many("send", {key: {} for key in ["held", *NEIGHBOURS]})
    async with contextlib.AsyncExitStack() as stack:
        with holding("SELECT FROM semel_commands WHERE key = 'held' FOR UPDATE"):
            await stack.enter_async_context(app)
            await eventually(lambda: len(shop.sent) == 20)
        await reaches(app, "send", "held", "succeeded")
    assert shop.sent == [*NEIGHBOURS, "held"]


async def test_a_locked_rate_holds_back_only_its_own_action(app, shop, holding):
    async with app:
        await shop.limited.once("first").run()
        with holding("SELECT FROM semel_limits WHERE name = 'semel.action:limited' FOR UPDATE"):
            await shop.limited.once("held").submit()
            await app.submit_many("send", {key: {} for key in NEIGHBOURS})
            await eventually(lambda: len(shop.sent) == 21)
        await reaches(app, "limited", "held", "succeeded")
    assert shop.sent == ["first", *NEIGHBOURS, "held"]
