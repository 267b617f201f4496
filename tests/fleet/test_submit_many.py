"""Bulk intake is one transaction: all of the commands, or none."""

import asyncio

import pytest

import semel
from semel.core.limits import BULK_COMMANDS


@pytest.fixture
def sent():
    return []


@pytest.fixture
def mail(app, sent):
    @app.action
    async def mail(ctx, to: str, copies: int = 1) -> str:
        sent.append(ctx.key)
        return to

    return mail


def letters(numbers):
    return [(f"k{number}", {"to": f"{number}@example.com"}) for number in numbers]


async def test_each_runs_once_and_a_repeat_replays(app, mail, sent):
    async with app:
        await mail.once("k7").run(to="7@example.com")
        first = await app.submit_many(mail, iter(letters(range(2_500))), actor="import")
        await app.drain()
        again = await app.submit_many("mail", dict(letters(range(2_500))))
    assert [command.key for command in first] == [f"k{number}" for number in range(2_500)]
    assert [command.key for command in first if command.replayed] == ["k7"]
    assert [command.id for command in again] == [command.id for command in first]
    assert all(command.replayed and command.result == command.args["to"] for command in again)
    assert again[0].actor == "import"
    assert len(sent) == len(set(sent)) == 2_500


async def test_one_conflict_refuses_the_lot(app, mail):
    async with app.open(work=False):
        await mail.once("k2400").submit(to="someone else")
        with pytest.raises(semel.KeyConflict, match=r"k2400.* to"):
            await app.submit_many(mail, letters(range(2_500)))
        assert [command.key for command in await app.list()] == ["k2400"]


@pytest.mark.parametrize("lane", [None, "a"])
async def test_a_key_given_twice_is_a_repeat(app, mail, sent, lane):
    async with app:
        one, two = await app.submit_many(mail, letters([1, 1]), lane=lane)
        assert (one.id, one.replayed, two.replayed) == (two.id, False, True)
        with pytest.raises(semel.KeyConflict):
            await app.submit_many(mail, [("x", {"to": "a"}), ("x", {"to": "b"})], lane=lane)
        await app.drain()
    assert sent == ["k1"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (("x", {"to": "a", "copies": "many"}), "copies"),
        (("x", {}), "to"),
        (("", {"to": "a"}), "key"),
        ("x", "pair"),
    ],
)
async def test_a_bad_item_is_named_and_nothing_is_accepted(app, mail, bad, cause):
    async with app.open(work=False):
        with pytest.raises(semel.InvalidInput, match=f"item 3.*{cause}"):
            await app.submit_many(mail, [*letters([1, 2]), bad])
        assert await app.list() == []


async def test_none_and_too_many(sqlite_url):
    app = semel.App("shop", url=sqlite_url)

    @app.action
    async def tick(ctx) -> None: ...

    async with app.open(work=False):
        assert await app.submit_many(tick, []) == []
        with pytest.raises(semel.InvalidInput, match="100,000"):
            await app.submit_many(tick, ((str(n), {}) for n in range(BULK_COMMANDS + 1)))
        assert await app.list() == []


async def test_a_lane_keeps_the_order_given_and_a_delay_holds(app, mail, sent):
    async with app:
        await app.submit_many(mail, letters(range(100, 110)), delay="1h")
        commands = await app.submit_many(mail, letters(range(70, 0, -1)), lane="a")
        await app.wait(commands[-1].id)
    assert sent == [f"k{number}" for number in range(70, 0, -1)]


async def test_two_processes_submit_the_same_keys_in_opposite_orders(app, mail, url):
    other = semel.App("shop", url=url)
    other.action(mail.handler)
    items = letters(range(1_000))
    async with app.open(work=False), other.open(work=False):
        ours, theirs = await asyncio.gather(
            app.submit_many(mail, items), other.submit_many("mail", items[::-1])
        )
    assert {command.id for command in ours} == {command.id for command in theirs}
    assert sum(not command.replayed for command in ours + theirs) == 1_000


def test_from_sync_code(app, mail, sent):
    with app:
        app.sync.submit_many(mail, letters(range(3)))
        app.sync.drain()
    assert sorted(sent) == ["k0", "k1", "k2"]
