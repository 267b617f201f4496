"""A cap is never passed at the target, whatever becomes of the commands under it."""

import asyncio
import contextlib
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import semel
from semel.app import binding_of
from semel.core import budgets
from semel.core.periods import period_at
from semel.kernel import Request, spending
from semel.runtime import deciding
from semel.runtime.action import definition_of
from semel.runtime.engine import open_existing
from semel.testing import sandbox
from tests.support.waiting import reaches


async def outcome(action, key, **args):
    with contextlib.suppress(semel.Failed, semel.InDoubt):
        await action.once(key).run(**args)
    return await action.once(key).submit(**args)


async def test_a_cap_binds_across_workers(url, bank):
    apps = [semel.App("shop", url=url) for _ in range(3)]
    payouts = [bank.declare(app) for app in apps]
    async with contextlib.AsyncExitStack() as stack:
        for app in apps:
            app.budget("cents", cap=1000)
            await stack.enter_async_context(app)
        await apps[0].submit_many("payout", {f"m{n}": {"cents": 70} for n in range(10)})
        await asyncio.gather(*(outcome(payouts[n % 3], f"k{n}", cents=70) for n in range(20)))
        await apps[0].drain()
        refused = await apps[0].list(state="failed")
    assert (bank.total, len(refused)) == (980, 16)
    assert {(c.code, c.reason, len(c.attempts)) for c in refused} == {
        ("over_budget", "Over budget: it costs 70 cents, and 980 of 1000 are used.", 0)
    }


async def test_a_cost_follows_the_evidence(app, bank):
    app.budget("cents", cap=100)
    payout = bank.declare(app)
    bank.script = {"refused": [semel.Refused("no")], "lost": ["hang up"]}
    async with app:
        refused = await outcome(payout, "refused", cents=100)
        lost = await outcome(payout, "lost", cents=60)
        assert (refused.code, lost.state) == (None, "in_doubt")
        assert (await outcome(payout, "while in doubt", cents=60)).code == "over_budget"
        await app.retry(lost.id, force=True, version=lost.version)
        await app.drain()
        assert (await app.command(lost.id)).code == "over_budget"
        await app.resolve(lost.id, semel.DidNotHappen())
        assert (await outcome(payout, "afterwards", cents=40)).state == "succeeded"
        await app.retry(refused.id)
        assert (await app.wait(refused.id)).code == "over_budget"
        await app.resolve(lost.id, semel.Happened("paid"))
        assert "100 of 100 are used" in (await outcome(payout, "one more", cents=1)).reason
    assert bank.paid == [("afterwards", 40)]


async def test_a_forced_attempt_pays_again_and_an_idempotent_repeat_does_not(app, bank):
    app.budget("cents", cap=100)
    payout, repeated = bank.declare(app), bank.declare(app, name="repeated", idempotent=True)
    bank.script = {"forced": ["pay and hang up"], "repeated": ["hang up", "hang up"]}
    async with app:
        doubt = await outcome(payout, "forced", cents=30)
        await app.retry(doubt.id, force=True, version=doubt.version)
        await app.wait(doubt.id)
        await repeated.once("repeated").run(cents=40)
        assert "100 of 100 are used" in (await outcome(payout, "more", cents=1)).reason
    assert bank.total == 100


async def test_a_correction_without_the_code_is_priced_before_it_starts(app, url, bank):
    app.budget("cents", cap=100)
    payout = bank.declare(app)
    bank.script = {"a": [semel.Refused("no")]}
    async with app, open_existing(url) as tool:
        command = await outcome(payout, "a", cents=10)

        async def correct(cents):
            by, args = deciding.signature(None, None, None), {"cents": cents}
            await deciding.decide(
                tool, lambda s: deciding.retry(s, tool, command.id, by, args=args)
            )
            return (await app.wait(command.id)).code

        assert [await correct(n) for n in (101, -5, 100)] == ["over_budget", "invalid_cost", None]
    assert bank.paid == [("a", 100)]


async def test_a_negative_cost_is_not_accepted(app, bank):
    app.budget("cents", cap=100)
    payout = bank.declare(app)
    async with app:
        with pytest.raises(semel.InvalidInput, match="cost of payout in cents must be a number"):
            await payout.once("a").run(cents=-1)
        assert await app.list() == []


async def test_a_held_command_passes_the_cap_only_by_approval_of_that_cost(app, bank):
    app.budget("cents", cap=100, over="hold")
    payout = bank.declare(app)
    bank.script = {"a": [semel.Refused("no")]}
    async with app:
        await payout.once("a").submit(cents=150)
        held = await reaches(app, payout, "a", "held")
        await app.approve(held.id, actor="ann")
        await app.wait(held.id)
        await app.retry(held.id, args={"cents": 140})
        await reaches(app, payout, "a", "held")
        assert bank.paid == []
        await app.approve(held.id, actor="ann")
        await app.wait(held.id)
    assert bank.paid == [("a", 140)]


async def test_a_waiting_command_goes_once_a_cost_is_returned_or_the_cap_raised(url, bank):
    def version(cap):
        app = semel.App("shop", url=url)
        app.budget("cents", cap=cap, every="month")
        return app, bank.declare(app)

    bank.script = {"lost": ["hang up"]}
    app, payout = version(100)
    async with app:
        lost = await outcome(payout, "lost", cents=100)
        first, second = [await payout.once(key).submit(cents=80) for key in ("first", "second")]
        await app.drain()
        assert bank.paid == []
        await app.resolve(lost.id, semel.DidNotHappen())
        await app.wait(first.id)
        await app.drain()
        assert bank.total == 80
    async with version(160)[0] as app:
        assert (await app.wait(second.id)).state == "succeeded"


async def test_a_day_ends_at_local_midnight_and_each_value_has_its_own_cap(shop, bank):
    shop.budget("cents", cap=100, every="day", timezone="Europe/Berlin", per="seller")
    payout = bank.declare(shop)
    async with sandbox(shop) as clock:
        clock.jump(datetime(2025, 3, 29, 12, tzinfo=UTC))  # clocks go forward the next night
        for key in ("a1", "a2", "a3", "b1"):
            await payout.once(key).submit(cents=60, seller=key[0])
        too_large = await payout.once("c1").submit(cents=101, seller="c")
        await clock.advance("3d")
        began = {c.key: f"{a.began_at:%d %H:%M}" for c in await shop.list() for a in c.attempts}
        assert (await shop.command(too_large.id)).state == "held"
    assert began == {"a1": "29 12:00", "b1": "29 12:00", "a2": "29 23:00", "a3": "30 22:00"}


@pytest.mark.parametrize("every", ["hour", "day", "week", "month"])
@pytest.mark.parametrize("zone", [None, "America/Havana", "America/Santiago", "Asia/Kathmandu"])
def test_periods_follow_one_another_without_gap_or_overlap(every, zone):
    period = period_at(datetime(2024, 1, 1, tzinfo=UTC).timestamp(), every, zone)
    while period.end < datetime(2024, 12, 1, tzinfo=UTC).timestamp():
        assert period_at(period.end - 0.001, every, zone) == period
        former, period = period, period_at(period.end, every, zone)
        assert former.end == period.start < period.end


async def test_amounts_are_added_as_written(app):
    app.budget("euros", cap=0.3)

    @app.action(cost=lambda exactly: {"euros": Decimal("0.1") if exactly else 0.1})
    async def tip(ctx, exactly: bool) -> None: ...

    async with app:
        states = [(await outcome(tip, f"k{n}", exactly=n == 1)).state for n in range(4)]
    assert states == ["succeeded"] * 3 + ["failed"]


async def test_children_draw_on_their_workflows_cost_and_are_not_counted_twice(app, bank):
    app.budget("cents", cap=100)
    payout = bank.declare(app)

    @app.workflow(cost={"cents": 70})
    async def payday(ctx) -> None:
        for name, cents in {"a": 40, "b": 40, "c": 30}.items():
            with contextlib.suppress(semel.InvalidInput):
                await payout.once(ctx.child_key(name)).run(cents=cents)

    async with app:
        await payday.once("1").run()
        assert (await outcome(payday, "2")).code == "over_budget"
        await payout.once("rest").run(cents=30)
    assert [cents for _, cents in bank.paid] == [40, 30, 30]


async def test_a_door_may_cap_any_scope(app, bank):
    payout = bank.declare(app)
    bank.script = {"a": [semel.Refused("no")]}
    async with app:
        engine = binding_of(app).current()

        async def step(key, cents, over):
            request = Request(definition_of(payout), key)
            request.caps = budgets.scoped("chat/7", {"cents": 100}, over=over)
            draft = request.draft(engine, request.encode((), {"cents": cents})[0])
            (record,) = await engine.ledger.transact(lambda session: session.accept([draft]))
            return (await app.wait(record.id)).state

        assert await step("a", 90, budgets.NOT_ACCEPTED) == "failed"
        assert [await step("b", 60, budgets.NOT_ACCEPTED) for _ in range(2)] == ["succeeded"] * 2
        with pytest.raises(semel.InvalidInput, match="it costs 50 cents, and 60 of 100 are used"):
            await step("c", 50, budgets.NOT_ACCEPTED)
        assert await step("c", 50, "refuse") == "failed"
        await payout.once("outside").run(cents=500)
        used = await engine.ledger.read(lambda tx: spending.used_in(tx, "shop", "chat/7"))
    assert used == {"cents": 60}


@pytest.mark.parametrize(
    ("corrected", "used"), [({"cents": 500}, 500), ({"seller": "s2"}, 100)], ids=["raised", "moved"]
)
async def test_a_corrected_workflows_children_draw_on_its_new_cost(app, bank, corrected, used):
    app.budget("cents", cap=500)
    payout, bank.script = bank.declare(app), {"pay/k/s1": [semel.Refused("no")]}

    @app.workflow(cost=lambda cents: {"cents": cents})
    async def pay(ctx, cents: int, seller: str) -> None:
        await payout.once(ctx.child_key(seller)).run(cents, seller)

    async with app:
        failed = await outcome(pay, "k", cents=100, seller="s1")
        await app.retry(failed.id, args=corrected)
        assert (await app.wait(failed.id)).state == "succeeded"
        assert bank.total == (await app.budgets())[0]["used"] == used


async def test_what_a_workflow_paid_yesterday_is_no_part_of_a_cost_raised_today(shop, bank):
    shop.budget("cents", cap=500, every="day", over="refuse")
    payout, bank.script = bank.declare(shop), {"pay/k/it": [semel.Refused("no")]}

    @shop.workflow(cost=lambda cents: {"cents": cents})
    async def pay(ctx, cents: int) -> None:
        await payout.once(ctx.child_key("it")).run(cents)

    async with sandbox(shop) as clock:
        failed = await outcome(pay, "k", cents=100)
        await clock.advance("1d")
        await shop.retry(failed.id, args={"cents": 500})
        await clock.advance(0)
        assert (await outcome(payout, "more", cents=100)).code == "over_budget"
    assert bank.total == 500
