"""A higher priority goes first, and a lower one still goes."""

import asyncio

import pytest

import semel
from semel.app import binding_of
from semel.store import claiming
from semel.store.claiming import Agenda
from semel.store.database import StoreDown
from semel.testing import sandbox
from tests.support.waiting import eventually


async def test_the_next_free_slot_goes_to_the_highest_priority_of_any_action(url):
    app, order, gate = semel.App("shop", url=url, concurrency=1), [], asyncio.Event()

    async def work(ctx) -> None:
        order.append(ctx.key)
        await gate.wait()

    pay, mail = app.action(name="pay")(work), app.action(name="mail")(work)
    async with app:
        await pay.once("running").submit()
        await eventually(lambda: order)
        await pay.once("later", priority=99, delay="1h").submit()
        await app.submit_many(mail, {"-5": {}}, priority=-5)
        for action, key in [(pay, "0"), (pay, "00"), (mail, "3"), (pay, "1"), (pay, "7")]:
            await action.once(key, priority=int(key) or None).submit()
        gate.set()
        await app.drain()
    assert order == ["running", "7", "3", "1", "0", "00", "-5"]


@pytest.mark.parametrize("per", [None, "seller"])
async def test_a_low_priority_gets_one_start_in_ten_once_it_has_waited(shop, per):
    bank, order = shop.limit("bank", rate="1/s", per=per), []
    pay = shop.action(name="pay", limits=[bank])(lambda ctx, seller: order.append(ctx.key[0]))
    async with sandbox(shop) as clock:
        await pay.once("first").run(seller="s")
        await shop.submit_many(pay, {f"low{n}": {"seller": "s"} for n in range(5)}, priority=-1)
        await shop.submit_many(pay, {f"high{n}": {"seller": "s"} for n in range(40)}, priority=5)
        await clock.advance(40)
    ahead = "".join(order[1:]).split("l")
    assert 9 <= len(ahead[0]) <= 14
    assert ahead[1:3] == ["h" * 9] * 2


async def test_priority_decides_between_actions_that_share_a_rate(shop):
    bank, order = shop.limit("bank", rate="1/s"), []
    for name in ("pay", "refund"):
        shop.action(name=name, limits=[bank])(lambda ctx: order.append(ctx.key[0]))
    async with sandbox(shop) as clock:
        await shop.submit_many("pay", {f"p{n}": {} for n in range(3)})
        await clock.advance(0.5)
        await shop.submit_many("refund", {f"r{n}": {} for n in range(3)}, priority=1)
        await clock.advance(10)
    assert "".join(order) == "prrrpp"


@pytest.mark.parametrize("seller", ["s", "another"])
async def test_a_command_that_joins_a_queue_is_not_overtaken_meanwhile(shop, seller):
    limits = [shop.limit("bank", rate="1/s"), shop.limit("each", rate="1/2s", per="seller")]
    order = []
    pay = shop.action(name="pay", limits=limits)(lambda ctx, seller: order.append(ctx.key))
    async with sandbox(shop) as clock:
        await pay.once("first").run(seller="s")
        await pay.once("queued", priority=-2).submit(seller="s")
        await clock.advance(1.5)
        await shop.pause("pay")
        await pay.once("low", priority=-1).submit(seller=seller)
        await pay.once("high").submit(seller="s")
        await clock.advance(1)
        await shop.resume("pay")
        await clock.advance(10)
    assert order == ["first", "high", "low", "queued"]


async def test_a_claim_whose_commit_is_lost_does_not_give_way_to_a_lower_priority(
    tmp_path, monkeypatch
):
    app, order = semel.App("shop", url=f"sqlite:///{tmp_path}/ledger.db", concurrency=1), []
    pay = app.action(name="pay")(lambda ctx: order.append(ctx.key))
    mail = app.action(name="mail")(lambda ctx: None)
    async with app.open(work=False):
        await mail.once("as high").submit()
        await pay.once("low", priority=-1).submit()
        await pay.once("high").submit()
    claim, lost = claiming.claim, []

    async def lose_the_first(session, op):
        await claim(session, op)
        if not lost and op.wants[0].action == "pay":
            lost.append(op)
            raise StoreDown("the commit was not confirmed", unsure=True)

    monkeypatch.setattr(claiming, "claim", lose_the_first)
    # Or the agenda would go stale while the commit is repeated, and be read again.
    monkeypatch.setattr("semel.runtime.dispatch._AGENDA_KEEPS_SECONDS", 60)
    async with app:
        await app.drain()
    assert order == ["high", "low"]


async def test_a_queue_gives_no_low_priority_the_turn_of_a_high_one(shop):
    each, order = shop.limit("each", rate="2/2s", per="seller"), []

    async def work(ctx, seller: str) -> None:
        order.append(ctx.key)

    pay, mail = shop.action(name="pay", limits=[each])(work), shop.action(name="mail")(work)
    async with sandbox(shop) as clock:
        await shop.submit_many(pay, {key: {"seller": "s"} for key in "ab"})
        await clock.advance(0)
        await pay.once("high", priority=2).submit(seller="s")
        await pay.once("low", priority=-3).submit(seller="s")
        await mail.once("middle", priority=1, delay=2).submit(seller="s")
        await clock.advance(3)
    assert order[2:] == ["high", "middle", "low"]


async def test_commands_that_are_held_back_hide_none_of_their_priority(shop):
    limits = [shop.limit("bank", rate="2/s"), shop.limit("each", rate="1/3s", per="seller")]
    order = []

    @shop.action(limits=limits)
    async def pay(ctx, seller: str) -> None:
        order.append(ctx.key)

    async with sandbox(shop) as clock:
        await pay.once("a").run(seller="quiet")
        await pay.once("low", priority=-1).submit(seller="quiet")
        await clock.advance(2)
        await pay.once("b").run(seller="busy")
        await shop.pause("pay")
        sellers = {"busy 1": "busy", "busy 2": "busy", "c": "c", "d": "d"}
        await shop.submit_many(pay, {k: {"seller": s} for k, s in sellers.items()}, priority=5)
        await clock.advance(1.5)
        await shop.resume("pay")
        await clock.advance(0.1)
    assert order == ["a", "b", "c", "d"]


async def test_the_agenda_of_a_paused_action_says_that_it_has_priorities(app):
    """Or a claim just after the resume would do without it, and begin only those with none."""
    pay = app.action(name="pay")(lambda ctx: None)
    async with app:
        await app.pause(pay)
        await pay.once("high", priority=5).submit()
        ledger = binding_of(app).current().ledger
        agenda = await ledger.read(lambda tx: claiming.agenda(tx, app.name, ["pay"]))
    assert (agenda.begin_in, list(agenda.by_priority)) == ({}, ["pay"])


async def test_children_take_their_workflows_priority_unless_they_have_their_own(app):
    step = app.action(name="step")(lambda ctx: None)

    @app.workflow
    async def checkout(ctx) -> None:
        await step.once(ctx.child_key("a")).run()
        await step.once(ctx.child_key("b"), priority=0).run()

    async with app:
        await checkout.once("k", priority=7).run()
        await checkout.once("k", priority=1).run()
        assert [command.priority for command in await app.list()] == [7, 7, 0]


@pytest.mark.parametrize("priority", ["high", 1.5, True, 1001, -1001])
def test_a_priority_is_a_whole_number(shop, priority):
    with pytest.raises(semel.InvalidInput, match="priority must be a whole number from -1,000 to"):
        shop.action(name="step")(lambda ctx: None).once("k", priority=priority)


async def test_a_slot_that_comes_free_during_a_read_goes_to_a_command_that_the_read_missed(
    sqlite_url, monkeypatch
):
    app, order, gate = semel.App("shop", url=sqlite_url, concurrency=1), [], asyncio.Event()

    @app.action
    async def pay(ctx) -> None:
        order.append(ctx.key)
        await gate.wait()

    async with app:
        await pay.once("running").submit()
        await eventually(lambda: order)
        await pay.once("low").submit()
        engine = binding_of(app).current()

        async def slow_peek(work, peek=engine.ledger.peek):
            found = await peek(work)
            if isinstance(found, Agenda) and not gate.is_set():
                await pay.once("high", priority=1).submit()
                gate.set()
                await eventually(lambda: engine.worker.free_slots)
            return found

        monkeypatch.setattr(engine.ledger, "peek", slow_peek)
        await app.drain()
    assert order == ["running", "high", "low"]
