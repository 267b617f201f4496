"""Undoing, across pruning, deploys, restores and moves, and through each face."""

import pytest

import semel
from semel.testing import crash_test, sandbox
from tests.server.conftest import served  # noqa: F401
from tests.support.waiting import reaches
from tests.undo.shop import CHARGE, DONE, RESERVE, UNDONE, Shop, on_sqlite

PRUNE = ("prune", "--older-than", "0")


def with_a_basket(app, **options):
    """Its checkout has succeeded, two levels down, while it waits for a day."""
    shop = Shop(app, undo=False)

    @app.workflow
    async def middle(ctx) -> None:
        await shop.checkout.once("7").run("7")

    @app.workflow(**options)
    async def basket(ctx) -> None:
        await middle.once("m").run()
        await shop.reserve.once("later", delay="1d").run("later")

    return shop, basket


async def waiting_basket(shop, basket):
    command = await basket.once("b").submit()
    await reaches(shop.app, shop.reserve, "later", "pending")
    await shop.app.drain()
    return command


@pytest.mark.parametrize("forget", [(), ("--forget-keys",)])
async def test_pruning_spares_what_an_undo_needs_until_it_has_run(app, url, cli, forget):
    shop, basket = with_a_basket(app, undo=True)
    shop.script["refund"] = [semel.Refused("not now")]
    async with app:
        command = await waiting_basket(shop, basket)
        await cli(*PRUNE, *forget, url=url)
        await app.cancel(command.id)
        undoing = await shop.undone(command)
        await cli(*PRUNE, *forget, url=url)
        await app.retry((await app.get(shop.refund, CHARGE)).id)
        assert (await app.wait(undoing.id)).result == 2
        await cli(*PRUNE, *forget, url=url)
        assert all(left.args is None for left in await app.list())
    assert shop.effects[3:] == UNDONE[::-1]


@on_sqlite
async def test_a_pruned_command_is_not_undone_and_a_forgotten_key_is_undone_anew(
    app, url, cli, shop
):
    async with app:
        for _ in range(2):
            charge = await app.wait((await shop.charge.once("k").submit("7")).id)
            assert (await app.wait((await app.undo(charge.id)).id)).result == 1
            await cli(*PRUNE, "--forget-keys", "--action", "charge", url=url)
        charge = await app.wait((await shop.charge.once("k").submit("7")).id)
        await cli(*PRUNE, url=url)
        with pytest.raises(semel.Error, match="was pruned"):
            await app.undo(charge.id)
    assert shop.effects == ["charge 7", "refund charge-7"] * 2 + ["charge 7"]


async def test_a_deploy_that_adds_undo_and_renames_covers_work_in_flight(url, cli):
    def release(name, **options):
        app, effects = semel.App("shop", url=url), []

        @app.action(name=name, **options)
        async def charge(ctx) -> str:
            return "ch_1"

        @app.workflow(undo=bool(options))
        async def order(ctx) -> None:
            await charge.once("c").run()
            await charge.once("later", delay="1d").run()

        if options:
            charge.undo(lambda ctx, charged: effects.append((charged.action, charged.result)))
        return app, order, effects

    old, order, _ = release("charge")
    async with old:
        command = await order.once("7").submit()
        await reaches(old, "charge", "later", "pending")
        await old.drain()
    new, _, effects = release("capture", renamed_from="charge")
    async with new:
        await cli("cancel", command.id, url=url)
        await reaches(new, "semel.undo:capture", "c", "succeeded")
    assert effects == [("capture", "ch_1")]


async def test_a_deploy_leaves_alone_a_workflow_that_had_already_failed(sqlite_url):
    before, after = (Shop(semel.App("shop", url=sqlite_url), undo=undo) for undo in (False, True))
    before.script["ship"] = [semel.Refused("no courier")]
    async with before.app:
        order = await before.app.wait((await before.checkout.once("7").submit("7")).id)
    async with after.app:
        await after.checkout.signal("7", "a late webhook")
        await after.app.drain()
        assert (await after.app.command(order.id)).undo is None


@on_sqlite
async def test_an_undo_that_a_deploy_has_dropped_waits_and_is_reported(app, url, cli, shop):
    async with app:
        charge = await app.wait((await shop.charge.once("k").submit("7")).id)
    rolled_back = semel.App("shop", url=url)

    @rolled_back.action(name="charge")
    async def without_an_undo(ctx, order: str) -> str: ...

    async with rolled_back:
        undoing = await rolled_back.undo(charge.id)
        assert "semel.undo" in (await cli("doctor", url=url, status=1)).output
    async with app:
        assert (await app.wait(undoing.id)).result == 1


async def test_a_restored_ledger_doubts_the_undos_that_it_may_have_lost(app, url, cli, tmp_path):
    shop, basket = with_a_basket(app, undo=True)
    backup, restored = tmp_path / "backup.jsonl", f"sqlite:///{tmp_path}/restored.db"
    async with app:
        command = await waiting_basket(shop, basket)
        await cli("export", backup, url=url)
        await shop.undone(await app.cancel(command.id))
        token = (await app.get(shop.refund, CHARGE)).token
    await cli("import", backup, url=restored)
    await cli("restored", url=restored)
    async with app.open(url=restored):
        await app.cancel(command.id)
        await app.resolve((await app.get(shop.reserve, "later")).id, semel.DidNotHappen())
        assert (await reaches(app, shop.refund, CHARGE, "in_doubt")).token == token
        await reaches(app, shop.release, RESERVE, "in_doubt")
    assert shop.effects[3:] == UNDONE


@on_sqlite
async def test_an_undoing_goes_on_in_another_ledger(app, url, cli, shop, tmp_path):
    snapshot, moved = tmp_path / "all.jsonl", f"sqlite:///{tmp_path}/moved.db"
    async with app:
        await app.pause(shop.refund)
        order = await shop.failed_checkout()
        await reaches(app, shop.release, RESERVE, "pending")
    await cli("export", snapshot, url=url)
    await cli("import", snapshot, url=moved)
    async with app.open(url=moved):
        await app.resume(shop.refund)
        await shop.undone(order)
    assert shop.effects == DONE + UNDONE


async def test_the_command_line_undoes_and_the_doctor_reports_a_failure(app, url, cli, shop):
    shop.script["refund"] = [semel.Refused("closed")]
    shop.script["release"] = [ConnectionError()]
    async with app:
        order = await app.wait((await shop.checkout.once("7").submit("7")).id)
        (undoing,) = (await cli("undo", order.id, "--json", url=url)).lines
        release = await reaches(app, shop.release, RESERVE, "in_doubt")
        report = (await cli("doctor", url=url)).output
        assert "Undos that failed" in report and "Undos in doubt" in report
        assert undoing["id"] in (await cli("show", order.id, url=url)).output
        await cli("resolve", release.id, "--did-not-happen", "--retry", url=url)
        await cli("dismiss", (await app.get(shop.refund, CHARGE)).id, url=url)
        await app.wait(undoing["id"])
        assert "Undos" not in (await cli("doctor", url=url)).output
    assert shop.effects[3:] == ["release reserve-7"]


async def test_the_client_undoes_resolves_and_approves(sqlite_url, served):  # noqa: F811
    shop = Shop(semel.App("shop", url=sqlite_url), approval=semel.Approval(people=2))
    shop.script["charge"] = [ConnectionError()]
    async with served(shop.app) as api, semel.Client(api.url, token=api.tokens["operator"]) as far:
        order = await shop.checkout.once("7").submit("7")
        assert (await far.approve(order.id)).approvals.missing == 1
        with pytest.raises(semel.Error, match="already"):
            await far.approve(order.id)
        await shop.app.approve(order.id, actor="bob")
        charge = await reaches(shop.app, shop.charge, CHARGE, "in_doubt")
        await far.resolve(charge.id, semel.DidNotHappen(), retry=True)
        await far.wait(order.id)
        undoing = await far.wait((await far.undo(order.id)).id)
        assert (undoing.result, (await far.command(order.id)).undo) == (2, undoing.id)
    assert shop.effects == [*DONE, "ship 7", *UNDONE]


async def test_a_module_declares_undos_that_run_under_the_test_clock():
    module, undone = semel.Module("till"), []

    @module.action
    async def charge(ctx) -> str:
        return "ch_1"

    @charge.undo(backoff="1h")
    async def refund(ctx, charged) -> None:
        if ctx.attempt == 1:
            raise semel.Retry("busy")
        undone.append(charged.result)

    app = semel.App("shop")
    app.include(module)
    async with sandbox(app) as clock:
        await app.undo((await app.wait((await charge.once("k").submit()).id)).id)
        await clock.advance("2h")
    assert undone == ["ch_1"]


async def test_a_crash_test_finds_an_undo_that_is_wrongly_declared_idempotent():
    app, effects = semel.App("shop"), {"charge": 0, "refund": 0}

    @app.action
    async def charge(ctx) -> None:
        effects["charge"] += 1

    @charge.undo(idempotent=True)
    async def refund(ctx, charged) -> None:
        effects["refund"] += 1

    @app.workflow(undo=True)
    async def order(ctx) -> None:
        await charge.once(ctx.child_key("charge")).run()
        raise semel.Refused("sold out")

    with pytest.raises(AssertionError, match=r"duplicate: semel\.undo:charge had refund: 2"):
        await crash_test(order, effects=lambda: dict(effects))


async def test_erasing_spares_what_an_undo_may_yet_need(app):
    shop, basket = with_a_basket(app, undo=True)
    shop.script["reserve"] = [None, ConnectionError("no answer")]
    shop.script["refund"] = [semel.Refused("not now")]
    async with app:
        command = await basket.once("b", subject="ann").submit()
        later = await reaches(app, shop.reserve, "later", "pending")
        await app.erase("ann")  # while a workflow above them may still fail
        await app.retry(later.id)
        await reaches(app, shop.reserve, "later", "in_doubt")
        await app.cancel(command.id)
        await app.drain()
        await app.erase("ann")  # while their undoing waits for that doubt
        await app.resolve(later.id, semel.DidNotHappen())
        await shop.undone(command)
        assert len((await app.erase("ann")).unfinished) == 2  # the charge, and its failed refund
        await app.retry((await app.get(shop.refund, CHARGE)).id)
        await app.drain()
        assert (await app.erase("ann")).unfinished == ()
    assert shop.effects[3:] == UNDONE[::-1]


@on_sqlite
async def test_a_failed_undo_is_retried_without_the_ledgers_keys(url, cli):
    shop = Shop(app := semel.App("shop", url=url, encryption_keys=["a" * 32]))
    shop.script["refund"] = [semel.Refused("not now")] * 2
    async with app:
        undoing = await shop.undone(await shop.failed_checkout())
        for command in (await app.get(shop.refund, CHARGE), undoing):
            await cli("retry", command.id, url=url)
            finished = await app.wait(undoing.id)
    assert (finished.result, shop.effects) == (2, DONE + UNDONE[::-1])
