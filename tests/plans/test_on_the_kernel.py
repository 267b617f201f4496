"""A run meets what the kernel does for any workflow."""

import pytest

import semel
from tests.plans.support import UNTIL_SOLD_OUT, Shop, log_of, phase, step, steps_of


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
