"""People's decisions about workflows, counted at the target."""

import asyncio
import contextlib

import pytest

import semel
from tests.fleet.test_workflows import children, parked
from tests.operations.conftest import cli  # noqa: F401
from tests.support.waiting import eventually, reaches

# ruff: noqa: F811


class Bank:
    """A stand-in. It refuses over 10,000, and whatever is listed in `closed`."""

    def __init__(self, app, **options):
        self.paid, self.closed, self.silent = [], set(), set()
        self.pay = app.action(name="pay", **options)(self._pay)

    async def _pay(self, ctx, what: str, cents: int = 1) -> str:
        if cents > 10_000 or what in self.closed:
            raise semel.Refused("no")
        self.paid.append(what if cents == 1 else (what, cents))
        if what in self.silent:
            raise ConnectionResetError
        return what.upper()

    def step(self, ctx, what, cents=1, **options):
        return self.pay.once(ctx.child_key(what), **options).run(what, cents)


@pytest.fixture
def bank(app):
    return Bank(app)


async def ended(app, command):
    return await app.wait((await command).id, timeout=60)


@pytest.mark.parametrize("args", [None, {"note": "corrected"}])
async def test_a_child_keyed_by_the_workflows_token_is_paid_once(app, bank, args):
    @app.workflow
    async def order(ctx, note: str = "") -> None:
        await bank.pay.once(ctx.token).run("charge")
        await bank.step(ctx, "ship")

    bank.closed.add("ship")
    async with app:
        failed = await ended(app, order.once("k").submit())
        bank.closed.clear()
        assert (await ended(app, app.retry(failed.id, args=args))).state == "succeeded"
    assert bank.paid == ["charge", "ship"]


async def test_a_corrected_workflow_gives_its_children_the_new_arguments_once_approved(app):
    paid = []

    @app.action
    async def pay(ctx, cents: int) -> int:
        if not paid:
            paid.append("refused")
            raise semel.Refused("too much")
        paid.append(cents)
        return cents

    @app.workflow
    async def inner(ctx, cents: int) -> int:
        return await pay.once(ctx.child_key("pay")).run(cents)

    @app.workflow(approval=True)
    async def outer(ctx, cents: int) -> int:
        return await inner.once(ctx.child_key("inner")).run(cents)

    async with app:
        command = await outer.once("k").submit(500_000)
        assert (await ended(app, app.approve(command.id))).state == "failed"
        assert (await app.retry(command.id, args={"cents": 5000})).state == "held"
        await app.drain()
        assert paid == ["refused"]
        with pytest.raises(semel.InvalidInput, match="held for approval"):
            await app.retry((await app.list(action=pay))[0].id)
        assert (await ended(app, app.approve(command.id))).result == 5000
    assert paid == ["refused", 5000]


async def test_a_correction_reaches_a_child_that_is_still_held(app):
    bank = Bank(app, approval=True)

    @app.workflow
    async def order(ctx, cents: int) -> None:
        await bank.step(ctx, "charge", cents)

    async with app:
        command = await parked(app, await order.once("k").submit(9000))
        await app.retry(command.id, args={"cents": 50})
        await app.drain()
        (child,) = await children(app, command)
        assert (child.state, child.args["cents"]) == ("held", 50)
        await app.approve(child.id)
        await reaches(app, order, "k", "succeeded")
    assert bank.paid == [("charge", 50)]


async def test_a_correction_keeps_the_delay_of_a_submitted_child(app, bank):
    @app.workflow
    async def order(ctx, cents: int) -> None:
        await bank.pay.once(ctx.child_key("later"), delay="1h").submit("later", cents)
        await bank.step(ctx, "now", cents)

    async with app:
        failed = await ended(app, order.once("k").submit(500_000))
        assert (await ended(app, app.retry(failed.id, args={"cents": 5}))).state == "succeeded"
        await app.drain()
        later = (await children(app, failed))[0]
    assert (later.state, later.args["cents"], bank.paid) == ("pending", 5, [("now", 5)])


async def test_a_workflow_goes_on_with_a_child_that_a_person_corrected(app, bank):
    @app.workflow
    async def order(ctx) -> None:
        await bank.step(ctx, "charge", 500_000)
        await bank.step(ctx, "ship")

    async with app:
        failed = await ended(app, order.once("k").submit())
        (child,) = await children(app, failed)
        await ended(app, app.retry(child.id, args={"cents": 50}))
        assert (await ended(app, app.retry(failed.id))).state == "succeeded"
    assert bank.paid == [("charge", 50), "ship"]


@pytest.mark.parametrize("refund_key", [None, "shared"])
async def test_a_failure_that_was_refunded_is_not_run_again(app, bank, refund_key):
    @app.workflow
    async def order(ctx) -> None:
        await bank.step(ctx, "charge")
        try:
            await bank.step(ctx, "ship")
        except semel.Failed:
            await bank.pay.once(refund_key or ctx.child_key("refund")).run("refund")
            raise

    bank.closed.add("ship")
    async with app:
        if refund_key:
            await bank.pay.once(refund_key, delay=0.05).submit("refund")
        failed = await ended(app, order.once("k").submit())
        bank.closed.clear()
        for _ in range(2):
            assert (await ended(app, app.retry(failed.id))).state == "failed"
            await app.drain()
    assert sorted(bank.paid) == ["charge", "refund"]


async def test_a_sibling_branch_that_went_on_does_not_keep_the_culprit_from_a_retry(app, bank):
    @app.workflow
    async def order(ctx) -> None:
        async def branch(name):
            for number in range(3):
                await bank.step(ctx, f"{name}{number}")

        await asyncio.gather(branch("a"), branch("b"))

    bank.closed.add("a1")
    async with app:
        failed = await ended(app, order.once("k").submit())
        bank.closed.clear()
        assert (await ended(app, app.retry(failed.id))).state == "succeeded"
    assert sorted(bank.paid) == ["a0", "a1", "a2", "b0", "b1", "b2"]


async def test_an_ignored_doubt_with_a_fallback_is_not_run_again(app):
    bank = Bank(app, doubt="ignore")

    @app.workflow
    async def order(ctx) -> None:
        try:
            await bank.step(ctx, "first")
        except (semel.InDoubt, semel.Failed):
            await bank.step(ctx, "fallback")
        await bank.step(ctx, "last")

    bank.silent.add("first"), bank.closed.add("last")
    async with app:
        failed = await ended(app, order.once("k").submit())
        await app.resolve((await children(app, failed))[0].id, semel.DidNotHappen())
        bank.silent.clear(), bank.closed.clear()
        assert (await ended(app, app.retry(failed.id))).state == "succeeded"
    assert bank.paid == ["first", "fallback", "last"]


async def test_cancel_reaches_below_a_finished_child_and_is_final_there(app, bank):
    @app.workflow
    async def inner(ctx) -> None:
        await bank.pay.once(ctx.child_key("later"), delay="1h").submit("later")
        with contextlib.suppress(semel.Failed):
            await bank.step(ctx, "refused", 500_000)

    @app.workflow
    async def outer(ctx) -> None:
        await inner.once(ctx.child_key("inner")).run()
        await bank.step(ctx, "last", delay="1h")

    async with app:
        command = await parked(app, await outer.once("k").submit())
        await app.cancel(command.id)
        later, refused, last = await app.list(action=bank.pay)
        assert [later.state, refused.state, last.state] == ["cancelled", "failed", "cancelled"]
        with pytest.raises(semel.InvalidInput, match="was cancelled"):
            await app.retry(refused.id, args={"cents": 5})
    assert bank.paid == []


@pytest.mark.parametrize("with_code", [True, False])
async def test_a_result_can_be_supplied_later_and_the_workflow_waits(
    app, bank, url, cli, with_code
):
    @app.workflow
    async def order(ctx) -> str:
        try:
            return await bank.step(ctx, "charge")
        except Exception:
            return await bank.step(ctx, "fallback")

    async def happened(child, *result):
        if with_code:
            await app.resolve(child.id, semel.Happened(*result))
        else:
            await cli(
                "resolve", child.id, "--happened", *(result and ("--result", *result)), url=url
            )

    async def waits_for_result():
        await app.drain()
        return "no result" in ((await app.get(order, "k")).reason or "")

    bank.silent.add("charge")
    async with app:
        command = await parked(app, await order.once("k").submit())
        (child,) = await children(app, command)
        await happened(child)
        await eventually(waits_for_result, seconds=20)
        await happened(child, "found")
        assert (await reaches(app, order, "k", "succeeded")).result == "found"
        with pytest.raises(semel.InvalidInput, match="succeeded"):
            await app.resolve(child.id, semel.Happened("another"))
    assert bank.paid == ["charge"]


@pytest.mark.parametrize("forget", [(), ("--forget-keys",)])
async def test_pruning_spares_a_step_that_another_caller_accepted(app, bank, url, cli, forget):
    @app.workflow
    async def order(ctx) -> str:
        receipt = await bank.pay.once("shared").run("charge")
        await bank.step(ctx, "ship")
        return receipt

    bank.silent.add("ship")
    async with app:
        await bank.pay.once("shared").run("charge")
        command = await parked(app, await order.once("k").submit())
        await cli("prune", "--older-than", "0", *forget, url=url)
        await app.resolve((await children(app, command))[0].id, semel.Happened("sent"))
        assert (await app.wait(command.id)).result == "CHARGE"
        await app.drain()
        await cli("prune", "--older-than", "0", *forget, url=url)
        shared = await app.get(bank.pay, "shared")
    assert bank.paid == ["charge", "ship"]
    assert shared is None if forget else shared.result is None


async def test_a_second_import_wakes_the_workflow_whose_child_was_settled(
    app, bank, url, cli, tmp_path
):
    @app.workflow
    async def order(ctx) -> str:
        return await bank.step(ctx, "charge")

    async def move(name):
        await cli("export", tmp_path / name, url=url)
        await cli("import", tmp_path / name, url=new)

    new = f"sqlite:///{tmp_path}/new.db"
    bank.silent.add("charge")
    async with app:
        command = await parked(app, await order.once("k").submit())
    await move("first.jsonl")
    async with app.open(work=False):
        await app.resolve((await children(app, command))[0].id, semel.Happened("found"))
    await move("second.jsonl")
    async with app.open(url=new):
        assert (await app.wait(command.id, timeout=20)).result == "found"
    assert bank.paid == ["charge"]
