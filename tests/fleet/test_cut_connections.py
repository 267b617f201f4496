"""The connection breaks at a commit. Whether or not the commit arrived, the effect happens once."""

import psycopg
import pytest

import semel
from tests.fleet.cutting_proxy import CuttingProxy
from tests.fleet.processes import freeze_now, thaw
from tests.support.waiting import eventually, reaches

KEY = "the-one-that-is-cut"


class Cut:
    """Also notes the command's state on the server at the moment of the cut."""

    def __init__(self, proxy, direct_url, lose):
        self.proxy, self._direct_url, self._lose = proxy, direct_url, lose
        self.paid = []
        self.app = semel.App("shop", url=proxy.url)
        self.payout = self.app.action(name="payout")(self._pay)

    async def _pay(self, ctx) -> str:
        self.paid.append(ctx.key)
        return "a-receipt"

    def arm(self, marker):
        self.proxy.arm(marker, lose=self._lose, then=self._look)

    def _look(self):
        with psycopg.connect(self._direct_url) as connection:
            row = connection.execute("SELECT state FROM semel_commands").fetchone()
        self._state = row and row[0]

    async def check(self, *, before, after):
        assert self.proxy.sprung
        assert self._state == (after if self._lose == "answer" else before)
        await self.app.drain()
        command = await self.app.get("payout", KEY)
        assert (command.result, command.conflict, self.paid) == ("a-receipt", False, [KEY])
        assert [line.event for line in command.history] == ["accepted", "began", "happened"]


@pytest.fixture(params=["postgres_url", "pgbouncer_url"])
def route(request):
    """Straight to the server, a hot write is one statement; through a pooler, it has a COMMIT."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["answer", "commit"])
def cut(request, route, postgres_url):
    with CuttingProxy(route) as proxy:
        yield Cut(proxy, postgres_url, request.param)


@pytest.mark.parametrize("lane", [None, "a"])
async def test_accept(cut, lane):
    async with cut.app.open(work=False):
        cut.arm(KEY)
        assert not (await cut.payout.once(KEY, lane=lane).submit()).replayed
    async with cut.app:
        await cut.check(before=None, after="pending")


async def test_bulk_accept(cut):
    async with cut.app.open(work=False):
        cut.arm(KEY)
        assert not (await cut.app.submit_many("payout", {KEY: {}}))[0].replayed
    async with cut.app:
        await cut.check(before=None, after="pending")


async def test_accept_and_begin_in_one_write(cut):
    async with cut.app:
        cut.arm(KEY)
        assert await cut.payout.once(KEY).run() == "a-receipt"
        await cut.check(before=None, after="running")


async def test_begin_by_claim(cut):
    async with cut.app.open(work=False):
        command = await cut.payout.once(KEY).submit()
    cut.arm(command.id)
    async with cut.app:
        await eventually(lambda: cut.paid)
        await cut.check(before="pending", after="running")


async def test_outcome(cut):
    async with cut.app:
        cut.arm("a-receipt")
        assert await cut.payout.once(KEY).run() == "a-receipt"
        await cut.check(before="running", after="succeeded")


async def test_a_worker_frozen_between_its_begin_and_its_handler_starts_nothing(postgres_fleet):
    fleet = postgres_fleet
    with CuttingProxy(fleet.url) as proxy:
        async with fleet.app().open(work=False) as app:
            (command,) = await app.submit_many("payout", {KEY: {}})
        proxy.arm(command.id, lose="nothing", then=lambda: freeze_now(frozen))
        frozen = fleet.launch(url=proxy.url, lease=1)
        await eventually(lambda: proxy.sprung)
        async with fleet.app() as app:
            await reaches(app, "payout", KEY, "in_doubt")
            thaw(frozen)
            command = await reaches(app, "payout", KEY, "succeeded")
    assert (command.attempts[0].outcome, command.attempts[-1].outcome) == ("nothing", "happened")
    assert fleet.bank.effects() == {KEY: 1}
