"""New code meets workflows that are in flight."""

import asyncio
import subprocess
import sys
import textwrap
from collections import Counter

import pytest

import semel
from semel.app import binding_of
from semel.operations import attention, doctor
from semel.operations.counters import Counters
from semel.operations.replaying import replay
from semel.operations.restoring import mark_restored
from tests.release import released
from tests.support.scripted import sql
from tests.support.waiting import eventually
from tests.workflows.support import Bank

ORDERS = [f"order-{number}" for number in range(100)]


class Shop:
    """One deploy of a checkout: charge, wait for approval to ship, and ship."""

    def __init__(self, url, charges, step, was=None, **options):
        self.app = app = semel.App("shop", url=url)

        @app.action
        async def charge(ctx, order: str) -> None:
            charges[order] += 1

        @app.action(approval=True)
        async def ship(ctx, order: str) -> None: ...

        @app.workflow(**options)
        async def checkout(ctx, order: str) -> int:
            await charge.once(ctx.child_key(step, was=was)).run(order=order)
            await ship.once(ctx.child_key("ship")).run(order=order)
            return ctx.version

        self.checkout = checkout

    async def start(self, orders):
        async with self.app:
            await self.app.submit_many(self.checkout, {order: {"order": order} for order in orders})
            await self.app.drain()

    async def approve_all(self):
        held = await self.app.list(state="held")
        await asyncio.gather(*(self.app.approve(command.id) for command in held))
        await self.app.drain()

    async def states(self):
        found = await self.app.list(action=self.checkout, limit=1_000)
        return Counter(command.code or command.state for command in found)

    async def verdicts(self):
        found = [each async for each in replay(binding_of(self.app), None, lifespan=False)]
        return Counter(each.verdict.kind for each in found)


def start_under_the_last_release(url, folder):
    program = """
        import sys, semel
        app = semel.App("shop", url=sys.argv[1])

        @app.action
        async def charge(ctx, order: str) -> None:
            print(order)

        @app.action(approval=True)
        async def ship(ctx, order: str) -> None: ...

        @app.workflow
        async def checkout(ctx, order: str) -> int:
            await charge.once(ctx.child_key("charge")).run(order=order)
            await ship.once(ctx.child_key("ship")).run(order=order)

        with app:
            app.sync.submit_many(checkout, {order: {"order": order} for order in sys.argv[2:]})
            app.sync.drain()
    """
    words = [sys.executable, "-c", textwrap.dedent(program), url, *ORDERS]
    done = subprocess.run(words, env=released.check_out(folder), capture_output=True, check=True)
    assert sql(url, "SELECT format FROM semel_meta") == [(4,)]
    return Counter(done.stdout.decode().split())


@pytest.mark.parametrize(
    ("url", "begun_by"),
    [("sqlite", "the last release"), ("postgres", "the last release"), ("sqlite", "this code")],
    indirect=["url"],
)
@pytest.mark.no_ledger
async def test_renaming_a_step_under_100_workflows_makes_100_charges(url, begun_by, tmp_path):
    if begun_by == "this code":
        await Shop(url, charges := Counter(), "charge").start(ORDERS)
    else:
        charges = start_under_the_last_release(url, tmp_path)
    careless, fixed = Shop(url, charges, "capture"), Shop(url, charges, "capture", was="charge")
    assert await careless.verdicts() == {"diverges": 100}
    async with careless.app:
        await careless.approve_all()
        assert await careless.states() == {"diverged": 100}
        reason = (await careless.app.get("checkout", "order-7")).reason
        assert "'checkout/order-7/capture'" in reason and "'checkout/order-7/charge'" in reason
        engine = binding_of(careless.app).engine
        assert (await attention.summary(engine, Counters())).counts["diverged"] == 100
        (finding,) = [f for f in (await doctor.examine(engine)).findings if "diverged" in f.text]
        assert (finding.status, "shop/checkout (100)" in finding.text) == ("failed", True)
    assert await fixed.verdicts() == {"fits": 100}
    async with fixed.app:
        await fixed.checkout.once("new").submit(order="new")
        await fixed.app.drain()
        assert await fixed.states() == {"succeeded": 100, "pending": 1}
        assert await fixed.app.get("charge", "checkout/new/capture")
    assert charges == dict.fromkeys([*ORDERS, "new"], 1)


async def test_only_force_orders_a_diverged_workflow_on(url):
    await Shop(url, charges := Counter(), "charge").start(["a"])
    shop = Shop(url, charges, "capture")
    async with shop.app as app:
        await shop.approve_all()
        command = await app.retry((await app.get("checkout", "a")).id)
        await app.drain()
        assert (await shop.states(), charges["a"]) == ({"diverged": 1}, 1)
        await app.retry(command.id, force=True)
        assert (await app.wait(command.id)).state == "succeeded"
    assert charges["a"] == 2


async def test_it_goes_on_when_the_last_worker_with_the_faulty_code_has_left(sqlite_url):
    await Shop(sqlite_url, charges := Counter(), "charge").start(["a"])
    faulty = Shop(sqlite_url, charges, "capture")
    fixed = Shop(sqlite_url, charges, "capture", was="charge")
    async with fixed.app:
        worker = binding_of(fixed.app).engine.worker
        worker.room.take("checkout", 1_000)  # so that the other takes every pass
        async with faulty.app:
            await faulty.approve_all()
            assert await faulty.states() == {"diverged": 1}
            await binding_of(fixed.app).engine.ledger.transact(lambda session: session.tx.now())
            await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(worker.lease.after_beat(), worker.ledger.loop)
            )
            faulty.app._binding.engine.worker.begin_leaving()
            worker.room.take("checkout", -1_000)
        worker.lease.beat_soon()
        assert await fixed.checkout.once("a").run(order="a") == 1
    assert charges["a"] == 1


async def test_a_workflow_keeps_its_version_and_older_code_leaves_it_alone(url):
    charges = Counter()
    await Shop(url, charges, "charge").start(["old"])
    new, old = Shop(url, charges, "charge", version=2), Shop(url, charges, "charge")
    await new.start(["new"])
    async with new.app.open(work=False):
        await new.checkout.once("unstarted").submit(order="unstarted")
    assert await old.verdicts() == {"fits": 1, "conflicts": 2}
    async with old.app:
        await old.app.drain()
        waiting = await old.app.get("checkout", "unstarted")
        assert "accepted under 2, and the code has 1" in waiting.reason and not waiting.attempts
    async with new.app:
        await new.app.retry(waiting.id)
        await new.app.drain()
        await new.approve_all()
        found = await new.app.list(action="checkout")
    assert {command.key: command.result for command in found} == {
        "old": 1,
        "new": 2,
        "unstarted": 2,
    }


async def test_branches_that_run_in_another_order_do_not_diverge(app, bank):
    passes = []

    @app.workflow(max_attempts=2, backoff=0)
    async def fan_out(ctx) -> None:
        async def branch(name, steps, turns):
            for _ in range(turns):
                await asyncio.sleep(0.001)
            for number in range(steps):
                await bank.step(ctx, f"{name}{number}")

        passes.append(None)
        if len(passes) == 1:
            await asyncio.gather(branch("a", 1, 0), branch("b", 2, 0))
            raise ConnectionError
        await asyncio.gather(branch("a", 3, 0), branch("b", 3, 10), branch("c", 1, 0))

    async with app:
        await fan_out.once("k").run()
    assert sorted(bank.done) == ["a0", "a1", "a2", "b0", "b1", "b2", "c0"]


async def test_a_diverged_pass_starts_no_child_of_any_action(url):
    def deploy(*names):
        app = semel.App("shop", url=url)
        bank, other = Bank(app), []

        @app.action
        async def notify(ctx) -> None:
            other.append(ctx.key)

        @app.workflow
        async def order(ctx) -> None:
            steps = [bank.step(ctx, name) for name in names]
            if len(names) > 1:
                steps.append(notify.once(ctx.child_key("tell")).run())
            await asyncio.gather(*steps)
            await ctx.receive("go")

        return app, order, bank, other

    app, order, *_ = deploy("charge")
    async with app:
        command = await order.once("k").submit()
        await app.drain()
    app, order, bank, other = deploy("capture", "insure")
    async with app:
        await order.signal("k", "go")
        await app.drain()
        assert (await app.command(command.id)).code == "diverged"
        assert len(await app.list(parent=command.id)) == 1
    assert (bank.done, other) == ([], [])


async def test_a_step_that_another_caller_accepted_first_is_not_new(app, bank):
    @app.workflow
    async def order(ctx) -> None:
        await bank.act.once("shared").run(what="shared")
        await bank.step(ctx, "own")
        await ctx.receive("go")

    async with app:
        await bank.act.once("shared").run(what="shared")
        command = await order.once("k").submit()
        await app.drain()
        await order.signal("k", "go")
        assert (await app.wait(command.id)).state == "succeeded"


async def test_a_failed_step_that_the_workflow_moved_past_cannot_come_back_renamed(url):
    def deploy(name):
        app = semel.App("shop", url=url)
        bank = Bank(app)

        @app.workflow
        async def order(ctx) -> None:
            try:
                await bank.step(ctx, "ship", name)
            except semel.Failed:
                await app.submit_many("semel.ping", {ctx.child_key("refund"): {}})
            await ctx.receive("go")

        return app, order, bank

    app, order, bank = deploy("ship")
    bank.errors["ship"] = semel.Refused("no stock")
    async with app:
        await order.once("k").submit()
        await app.drain()
    app, order, bank = deploy("send")
    async with app:
        await order.signal("k", "go")
        await eventually(lambda: has_diverged(app))
    assert bank.done == []


async def has_diverged(app):
    return (await app.get("order", "k")).code == "diverged"


async def test_after_a_restore_a_renamed_step_may_have_run_under_either_name(url):
    charges = Counter()
    async with Shop(url, charges, "charge").app.open(work=False) as app:
        (command,) = await app.submit_many("checkout", {"a": {"order": "a"}})
        await mark_restored(binding_of(app).engine, "ops")
    async with Shop(url, charges, "capture", was="charge").app as app:
        await app.drain()
        assert "may have run as 'checkout/a/charge'" in (await app.command(command.id)).reason
        await app.retry(command.id, force=True)
        await app.drain()
        assert (await app.get("charge", "checkout/a/capture")).state == "in_doubt"
    assert not charges


async def test_a_workflow_that_lacks_a_steps_result_needs_a_person_too(app, bank):
    bank.errors["a"] = ConnectionResetError()

    @app.workflow
    async def order(ctx) -> str:
        return await bank.step(ctx, "a")

    async def stuck():
        await app.drain()
        return (await attention.summary(binding_of(app).engine, Counters())).counts["diverged"]

    async with app:
        command = await order.once("k").submit()
        assert await stuck() == 0
        (child,) = await app.list(state="in_doubt")
        await app.resolve(child.id, semel.Happened(None))
        assert (await stuck(), (await app.command(command.id)).code) == (1, "lacks_result")
        await app.resolve(child.id, semel.Happened("found"))
        assert (await stuck(), (await app.command(command.id)).result) == (0, "found")


@pytest.mark.parametrize("corrected", [False, True])
async def test_only_a_correction_lets_a_new_name_replace_a_failed_step(app, bank, corrected):
    """After a deploy, older code could still ask for the failed one, and both would act."""
    names, bank.errors["bad"] = ["first"], semel.Refused("no")

    @app.workflow
    async def order(ctx, what: str) -> None:
        await bank.step(ctx, what, names[-1])

    async with app:
        command = await order.once("k").submit(what="bad")
        await app.wait(command.id)
        names.append("second")
        await app.retry(command.id, args={"what": "good"} if corrected else None)
        await app.drain()
        command = await app.command(command.id)
    assert (command.code or command.state) == ("succeeded" if corrected else "diverged")
