import asyncio
import json

import pytest

import semel
from semel.core.command import as_json
from semel.store.pruning import prune_batch
from tests.plans.support import UNTIL_SOLD_OUT, Shop, log_of, phase, plan, step, steps_of

LOST = ConnectionError("the reply was lost")


async def test_a_run_goes_through_its_phases_as_its_own_actor(shop):
    until = {"event": "sold_out", "where": {"item": "lamp"}}
    last = step("mail", text="${phases.open.count} gone, ${steps.first}, $${kept}")
    run = await shop.start(
        phase(
            step("banner", text="a"),
            step("mail", name="first", text="on"),
            name="open",
            until=until,
        ),
        phase(last, until={"after": 0.01}),
    )
    await shop.until(run, says="Waiting for sold_out")
    await shop.app.emit("sold_out", {"item": "desk"}, key="other")
    await shop.app.emit("sold_out", {"item": "lamp"}, key="old", backfill=True)
    await shop.app.drain()
    assert (shop.sent, shop.up) == (["on"], {"a"})
    await shop.app.emit("sold_out", {"item": "lamp", "count": 7}, key="live")
    found = await shop.done(run)
    assert (shop.sent, shop.up) == (["on", "7 gone, sent on, ${kept}"], set())
    assert (found["state"], shop.actors) == ("completed", {f"run:{run}"})
    assert found["budgets"] == {"emails": {"used": 2, "cap": 10}}


async def test_a_double_click_starts_one_run_which_keeps_its_version(shop):
    await shop.plans.publish(
        plan(phase(until=UNTIL_SOLD_OUT), phase(step("mail", text="old"), name="b"))
    )
    clicks = await asyncio.gather(*(shop.plans.start("sale", key="k") for _ in range(4)))
    assert sorted(click["replayed"] for click in clicks) == [False, True, True, True]
    (run,) = {click["id"] for click in clicks}
    await shop.until(run, says="Waiting")
    assert (await shop.plans.publish(plan(phase(step("mail", text="new")))))["version"] == 2
    await shop.app.emit("sold_out", {"item": "lamp"}, key="e")
    await shop.done(run)
    assert shop.sent == ["old"]


async def test_risk_decides_what_a_failure_does(shop):
    shop.trouble = {"m": semel.Refused("mailbox full"), "b": semel.Refused("no room")}
    steps = step("mail", text="m"), step("banner", text="b"), step("wipe"), step("mail", text="z")
    run = await shop.start(phase(*steps))
    await shop.until(run, state="paused", says="no room")
    with pytest.raises(semel.InvalidInput, match="Skip, retry or resolve"):
        await shop.plans.control(run, "resume")
    del shop.trouble["b"]
    await shop.plans.control(run, "retry")
    found = await shop.done(run)
    assert (found["state"], shop.sent, shop.removed) == ("aborted", [], ["b"])
    assert all(words in log_of(found) for words in ("mailbox full", "no room", "read-only"))
    assert found["budgets"]["emails"]["used"] == 0
    with pytest.raises(semel.InvalidInput, match="final"):  # its cost has been returned
        await shop.app.retry(steps_of(found)[0]["command"])


async def test_doubt_pauses_a_run_unless_the_step_only_notifies(shop):
    shop.trouble = {"m": LOST, "after b": LOST}
    steps = step("mail", text="m"), step("banner", "abort", text="b"), step("mail", text="z")
    run = await shop.start(phase(*steps))
    found = await shop.until(run, state="paused", says="in doubt")
    assert (found["budgets"]["emails"]["used"], shop.sent) == (1, [])
    with pytest.raises(semel.InvalidInput, match="could act twice"):
        await shop.plans.control(run, "retry")
    await shop.app.resolve(steps_of(found)[1]["command"], semel.Happened())
    assert (await shop.done(run))["state"] == "completed"
    assert (shop.sent, shop.up) == (["z"], set())


async def test_of_three_steps_of_cost_4_two_fit_a_budget_of_10(shop):
    shop.trouble = {"once 0": True}
    steps = [step("mail", text=str(n), copies="${event.count}") for n in range(3)]
    run = await shop.start(
        phase(*steps, parallel=True), trigger=UNTIL_SOLD_OUT, event={"item": "x", "count": 4}
    )
    found = await shop.done(run)
    assert sorted(shop.sent) == ["0", "1"] and len(await shop.app.list(action="mail")) == 2
    assert found["budgets"]["emails"] == {"used": 8, "cap": 10}
    assert "it costs 4 emails, and 8 of 10 are used" in log_of(found)


async def test_cost_is_returned_only_by_a_step_that_did_not_happen(shop):
    shop.trouble = {"refused": semel.Refused("no"), "lost": LOST}
    steps = [step("mail", text=t, copies="${event.count}") for t in ("refused", "lost", "over")]
    run = await shop.start(phase(*steps), trigger=UNTIL_SOLD_OUT, event={"item": "x", "count": 6})
    found = await shop.done(run)
    assert [s["state"] for s in steps_of(found)] == ["failed", "in_doubt", "refused"]


async def test_a_retry_cannot_raise_a_steps_cost(shop):
    shop.trouble = {"m": semel.Refused("no")}
    run = await shop.start(phase(step("mail", "pause", text="m")))
    (failed,) = steps_of(await shop.until(run, state="paused"))
    with pytest.raises(semel.InvalidInput, match="cost was reserved"):
        await shop.app.retry(failed["command"], args={"copies": 99})
    shop.trouble = {}
    await shop.app.retry(failed["command"])
    assert (await shop.done(run))["state"] == "completed"


async def test_a_paused_run_starts_nothing_and_remembers_its_event(shop):
    later = phase(step("mail", text="a"), step("mail", text="b"), name="later")
    run = await shop.start(phase(until=UNTIL_SOLD_OUT), later)
    seen = await shop.until(run, says="Waiting")
    await shop.plans.control(run, "pause", version=seen["stateVersion"])
    with pytest.raises(semel.Stale):
        await shop.plans.control(run, "cancel", version=seen["stateVersion"])
    await shop.app.emit("sold_out", {"item": "lamp"}, key="e")
    await shop.plans.control(run, "skip", step="later.1")
    await shop.app.drain()
    assert shop.sent == []
    await shop.plans.control(run, "resume")
    await shop.done(run)
    assert shop.sent == ["b"]


async def test_a_wait_for_an_event_times_out(shop):
    run = await shop.start(phase(until={**UNTIL_SOLD_OUT, "timeout": "20ms"}))
    assert "No sold_out came" in log_of(await shop.done(run))


async def test_an_event_starts_one_run_and_backfill_none(shop):
    trigger = {"event": "sold_out", "where": {"item": "lamp"}}
    await shop.plans.publish(plan(phase(step("mail", text="no ${event.item}")), trigger=trigger))
    await shop.app.emit("sold_out", {"item": "lamp"}, key="old", backfill=True)
    await shop.app.emit("sold_out", {"item": "desk"}, key="other")
    emits = [shop.app.emit("sold_out", {"item": "lamp"}, key="live") for _ in range(3)]
    assert sum(not event.replayed for event in await asyncio.gather(*emits)) == 1
    with pytest.raises(semel.KeyConflict, match="item"):
        await shop.app.emit("sold_out", {"item": "desk"}, key="live")
    with pytest.raises(semel.InvalidInput, match="did you mean 'sold_out'"):
        await shop.app.emit("soldout", {}, key="k")
    (run,) = await shop.plans.runs()
    await shop.done(run["id"])
    assert shop.sent == ["no lamp"]


async def test_a_reference_with_no_value_or_too_much_fails_its_step(shop):
    steps = step("mail", text="${event.item}" * 20), step("mail", text="${event.item.size}")
    run = await shop.start(phase(*steps), trigger=UNTIL_SOLD_OUT, event={"item": "x" * 100_000})
    too_much, absent = (step["reason"] for step in steps_of(await shop.done(run)))
    assert "references come to over" in too_much and "has no value" in absent


async def test_a_secret_result_stays_masked_where_it_is_substituted(shop):
    run = await shop.start(
        phase(step("coupon", name="c"), step("mail", text="use ${steps.c.code}"))
    )
    found = await shop.done(run)
    (command,) = await shop.app.list(action="mail")
    assert shop.sent == ["use hunter2"]
    assert "hunter2" not in json.dumps([found, as_json(command)["args"]])


@pytest.mark.parametrize("accepted", [False, True])
async def test_a_run_waits_for_an_action_that_a_deploy_removed(url, accepted):
    before, during, after = Shop(url), Shop(url, without=["mail"]), Shop(url)
    async with before.app:
        await before.app.pause("mail")
        run = await before.start(
            phase(until=UNTIL_SOLD_OUT), phase(step("mail", text="m"), name="b")
        )
        await before.until(run, says="Waiting")
        if accepted:
            await before.app.emit("sold_out", {"item": "lamp"}, key="e")
            await before.until(run, says="under way")
    async with during.app:
        await during.app.resume("mail")
        await during.app.emit("sold_out", {"item": "lamp"}, key="e")
        says = "no live worker has the action mail" if accepted else "no longer has that action"
        await during.until(run, state="running", says=says)
    async with after.app:
        await after.done(run)
    assert (before.sent, after.sent) == ([], ["m"])


async def test_pruning_forgets_a_finished_run_and_spares_a_waiting_one(shop):
    over = await shop.start(phase(step("banner", text="a")))
    await shop.done(over)
    run = await shop.start(phase(step("banner", text="b"), until=UNTIL_SOLD_OUT), key="second")
    await shop.until(run, says="Waiting")
    await shop.app.drain()
    await shop.app._binding.engine.ledger.transact(
        lambda session: prune_batch(session.tx, session.now + 1, forget_keys=True)
    )
    assert [found["id"] for found in await shop.plans.runs()] == [run]
    await shop.app.emit("sold_out", {"item": "lamp"}, key="e")
    await shop.done(run)
    assert shop.removed == ["a", "b"]
