import asyncio
import logging
import threading

import pytest

import semel
from semel.operations.restoring import mark_restored
from tests.plans.support import UNTIL_SOLD_OUT, Shop, log_of, phase, states_of, step
from tests.support.waiting import eventually


async def banners_up(shop, *texts, more=()):
    steps = [step("banner", text=text) for text in texts]
    run = await shop.start(phase(*steps, *more, until=UNTIL_SOLD_OUT))
    await shop.until(run, says="Waiting for sold_out")
    return run


@pytest.mark.parametrize("as_a_command", [False, True])
async def test_cancel_waits_for_the_step_under_way_and_reverts_newest_first(shop, as_a_command):
    steps = [step("banner", text=text) for text in ("a", "b", "slow", "never")]
    run = await shop.start(phase(*steps))
    await shop.at_gate.wait()
    await (shop.app.cancel(run) if as_a_command else shop.plans.control(run, "cancel"))
    await shop.until(run, teardown="stopping")
    assert shop.removed == []
    with pytest.raises(semel.InvalidInput, match="cannot be cancelled"):
        await shop.app.cancel((await shop.app.get("semel.plan", f"teardown/{run}")).id)
    shop.gate.set()
    assert (await shop.done(run))["state"] == "cancelled"
    assert (shop.removed, shop.up) == (["slow", "b", "a"], set())


async def test_one_in_doubt_is_taken_down_and_one_refused_is_left_alone(shop):
    shop.trouble = {"theirs": semel.Refused("that name is taken"), "after ours": TimeoutError()}
    run = await shop.start(
        phase(step("banner", "skip", text="theirs"), step("banner", text="ours"))
    )
    await shop.until(run, state="paused")
    await shop.plans.control(run, "skip")
    assert states_of(await shop.done(run)) == {"ours": "reverted"}
    assert (shop.removed, shop.up) == (["ours"], set())


@pytest.mark.parametrize("error", [semel.Refused("locked"), OSError("locked")])
async def test_a_revert_that_keeps_failing_stays_visible_and_can_be_retried(shop, error):
    shop.trouble = {"remove b": error}
    run = await shop.start(phase(step("banner", text="a"), step("banner", text="b")))
    assert "locked" in log_of(await shop.until(run, teardown="stuck"))
    (left,) = await shop.plans.resources(state="in_force")
    assert (left["ref"], shop.up) == ("b", {"b"}) and "locked" in left["revert"]["reason"]
    shop.trouble = {}
    await shop.plans.revert(left["id"])
    assert states_of(await shop.done(run)) == {"a": "reverted", "b": "reverted"}


async def test_a_plain_revert_that_outlasts_its_timeout_has_not_taken_anything_down(url):
    shop, released = Shop(url), threading.Event()

    @shop.app.action
    async def poster(ctx) -> None:
        await ctx.track("wall")

    @poster.revert(timeout=0.2, max_attempts=1)
    def hangs(ctx, resource):
        released.wait()

    try:
        async with shop.app:
            run = await shop.start(phase(step("poster")))
            assert states_of(await shop.until(run, teardown="stuck")) == {"wall": "in_force"}
    finally:
        released.set()


async def test_an_orphan_is_never_reverted_and_a_missing_stamp_is_in_force(shop):
    run = await banners_up(shop, "gone", "there", more=[step("banner", text="bare", stamp=None)])
    shop.answer = lambda banners: [*(b for b in banners if b.ref != "there"), "bare"]
    assert await shop.reconciled() == {"asked": 3, "in_force": 2, "orphaned": 1}
    (orphan,) = await shop.plans.resources(state="orphaned")
    with pytest.raises(semel.InvalidInput, match="is orphaned"):
        await shop.plans.revert(orphan["id"])
    await shop.plans.control(run, "cancel")
    assert states_of(await shop.done(run))["gone"] == "orphaned"
    assert shop.removed == ["bare", "there"]


async def test_no_answer_and_an_error_both_mean_in_force(shop):
    await banners_up(shop, "a")
    for shop.answer in (lambda banners: None, lambda banners: 1 / 0, lambda banners: True):
        assert await shop.reconciled() == {"asked": 1, "in_force": 1, "orphaned": 0}


async def test_an_answer_does_not_judge_what_was_put_up_meanwhile(shop):
    await shop.app.drain()
    await shop.banner.once("old").run(text="old")
    slow = await shop.banner.once("slow").submit(text="slow")
    await shop.at_gate.wait()

    async def answer(banners):
        await shop.banner.once("new").run(text="new")
        shop.gate.set()
        await shop.app.wait(slow.id)
        return ["old", "new", "slow"]

    shop.answer = answer
    assert (await shop.reconciled())["orphaned"] == 1
    assert [r["ref"] for r in await shop.plans.resources(state="orphaned")] == ["old"]


async def test_a_revert_that_is_waiting_does_not_reach_an_orphan(shop):
    run = await banners_up(shop, "a")
    await shop.app.pause("semel.revert.banner")
    await shop.plans.control(run, "cancel")
    await shop.until(run, teardown="reverting")
    shop.answer = list
    await shop.reconciled()
    await shop.app.resume("semel.revert.banner")
    await shop.app.drain()
    assert (states_of(await shop.done(run)), shop.removed) == ({"a": "orphaned"}, [])


async def test_a_restored_ledger_repeats_no_step_and_its_teardown_can_be_finished(url):
    shop = Shop(url)
    async with shop.app:
        first = phase(step("banner", text="a"), until=UNTIL_SOLD_OUT)
        run = await shop.start(first, phase(step("mail", text="m"), name="later"))
        await shop.until(run, says="Waiting for sold_out")
    async with shop.app.open(work=False):
        await mark_restored(shop.app._binding.engine, "ann")
    async with shop.app:
        await shop.app.emit("sold_out", {"item": "lamp"}, key="e")
        (left,) = (await shop.until(run, teardown="stuck"))["resources"]
        await shop.plans.revert(left["id"])
        await shop.done(run)
    assert (shop.sent, shop.removed) == ([], ["a"])


async def test_every_start_reconciles_and_logs_the_counts(url, caplog):
    shop = Shop(url)
    async with shop.app:
        await banners_up(shop, "a", "b")
        await shop.app.drain()
    shop.answer = lambda banners: ["a"]
    with caplog.at_level(logging.INFO, "semel"):
        async with shop.app:
            await eventually(lambda: "2 asked about, 1 in force, 1 orphaned" in caplog.text)


async def test_what_a_workflows_children_put_up_belongs_to_the_run(shop):
    @shop.app.workflow
    async def pair(ctx) -> None:
        await asyncio.gather(*(shop.banner.once(ctx.child_key(t)).run(text=t) for t in "ab"))

    await shop.done(await shop.start(phase(step("pair"))))
    assert (sorted(shop.removed), shop.up) == (["a", "b"], set())
