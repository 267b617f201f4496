"""A run meets what the kernel does for any workflow."""

import pytest

import semel
from tests.operations.conftest import cli  # noqa: F401
from tests.plans.support import UNTIL_SOLD_OUT, Shop, log_of, phase, plan, step, steps_of
from tests.privacy.conftest import stored  # noqa: F401
from tests.support.waiting import eventually


@pytest.mark.parametrize("control", ["pause", "cancel"])
async def test_a_runs_own_progress_does_not_make_a_stop_stale(sqlite_url, control):
    async with (shop := Shop(sqlite_url)).app:
        run = await shop.start(phase(step("banner", text="a"), until=UNTIL_SOLD_OUT))
        assert (await shop.until(run, says="Waiting"))["stateVersion"] > 1
        with pytest.raises(semel.Stale):
            await shop.plans.control(run, "skip", step="main.1", version=1)
        stopped = await shop.plans.control(run, control, version=1)
        assert stopped["state"] == {"pause": "paused", "cancel": "cancelled"}[control]
        with pytest.raises(semel.Stale):  # for someone who has not seen that decision
            await shop.plans.control(run, control, version=1)


async def test_an_event_after_the_timeout_loses_though_no_worker_was_there(postgres_url, clock):
    shop = Shop(postgres_url)
    clock.set("2020-01-01T12:00")
    async with shop.app:
        waiting = phase(name="a", until={**UNTIL_SOLD_OUT, "timeout": "1h"})
        run = await shop.start(waiting, phase(step("mail", text="${phases.a.item}")))
        await shop.until(run, says="until 2020-01-01T13:00")
    clock.set("2020-01-01T14:00")
    async with shop.app.open(work=False):
        await shop.app.emit("sold_out", {"item": "lamp"}, key="late")
    async with shop.app:
        assert "No sold_out came within" in log_of(await shop.done(run)) and shop.sent == []


async def test_the_apps_cap_binds_steps_and_ticks_and_a_person_may_undo_a_run(sqlite_url, clock):
    shop, book = Shop(sqlite_url), []
    shop.app.budget("cents", cap=10, default=100)

    @shop.app.action(cost=lambda cents: {"cents": cents})
    async def pay(ctx, cents: int) -> None:
        book.append(cents)

    @pay.undo
    async def refund(ctx, paid: semel.Command) -> None:
        book.append(-paid.args["cents"])

    shop.app.schedule(pay, "0 13 * * *", args={"cents": 11})
    clock.set("2020-01-01T12:00")
    async with shop.app:
        (problem,) = (await shop.plans.check(plan(phase(step("pay", cents=11))))).problems
        assert problem.text == "pay costs 11 cents, and the app's whole cap is 10"
        found = await shop.done(
            await shop.start(phase(*(step("pay", "skip", cents=n) for n in (3, 4, 5))))
        )
        assert [each["state"] for each in steps_of(found)] == ["succeeded", "succeeded", "failed"]
        assert "main.3 (Over budget" in found["reason"] and book == [3, 4]
        await shop.app.wait((await shop.app.undo(found["id"])).id)
    clock.set("2020-01-01T13:00:01")
    async with shop.app:
        await shop.app.drain()
        assert (await shop.app.get(pay, "pay@2020-01-01T13:00:00Z")).code == "over_budget"
    assert book == [3, 4, -4, -3]


async def test_a_doubt_that_is_ruled_out_while_its_revert_waits_is_not_reverted(sqlite_url):
    shop = Shop(sqlite_url)
    shop.trouble = {"theirs": TimeoutError()}
    async with shop.app:
        await shop.app.pause("semel.revert.banner")
        run = await shop.start(phase(step("banner", text="a"), step("banner", text="theirs")))
        doubted = steps_of(await shop.until(run, state="paused"))[1]["command"]
        await shop.plans.control(run, "cancel")
        await shop.until(run, teardown="reverting")
        await shop.app.resolve(doubted, semel.DidNotHappen())
        await shop.app.resume("semel.revert.banner")
        assert "'theirs' was never put up" in log_of(await shop.done(run))
    assert shop.removed == ["a"]


async def test_whoever_starts_a_run_can_neither_approve_its_step_nor_correct_it(sqlite_url):
    app = (shop := Shop(sqlite_url)).app
    app.action(name="pay", approval=semel.Approval())(lambda ctx: shop.sent.append("paid"))
    async with app:
        run = await shop.start(phase(step("pay")))
        (held,) = await eventually(lambda: app.list(state="held"))
        with pytest.raises(semel.InvalidInput, match="requested or corrected by ann"):
            await app.approve(held.id, actor="ann")
        with pytest.raises(semel.InvalidInput, match="cannot be corrected"):
            await app.retry(run, args={"of": "another"})
        await app.approve(held.id, actor="bob")
        await shop.done(run)
    assert shop.sent == ["paid"]


async def test_why_a_step_was_skipped_is_private_and_a_run_is_steered_without_keys(
    url,
    cli,  # noqa: F811
    stored,  # noqa: F811
):
    app = semel.App("shop", url=url, encryption_keys=["a" * 32])

    @app.action
    async def pay(ctx) -> None:
        raise semel.Refused("DE0212 is closed")

    @app.workflow
    async def payday(ctx) -> None:
        await pay.once(ctx.child_key("pay"), subject="seller-7").run()

    async def shown():
        await app.drain()
        return await app.plans.run(run)

    async with app:
        await app.plans.publish(plan(phase(step("payday", "skip"), until={"after": "1h"})))
        run = (await app.plans.start("sale", key="k"))["id"]
        await shown()
        await cli("plan", "pause", run, url=url)
        assert "DE0212" not in (await cli("plan", "show", run, url=url)).output
        await cli("plan", "resume", run, url=url)
        await app.plans.publish(plan(phase(step("payday", "skip"))))
        waiting, run = run, (await app.plans.start("sale", key="k2"))["id"]
        assert "DE0212 is closed" in (await shown())["reason"] and b"DE0212" not in stored()
        await app.erase("seller-7")
        assert "DE0212" not in (await shown())["reason"]
        await cli("plan", "cancel", waiting, url=url)
        assert (await app.plans.run(waiting))["state"] == "cancelled"
