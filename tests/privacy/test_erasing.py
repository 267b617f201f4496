import asyncio
import json

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from semel.runtime.per import value_of
from tests.privacy.conftest import A, Shop, digest_of, found_in


async def test_nothing_of_the_subject_is_left_in_the_files_and_nothing_runs_again(url, stored):
    shop = Shop(url)
    async with shop.app as app:
        await shop.trade()
        await shop.trade("seller-8", "S8-")
        assert found_in(stored()) == list(Shop.PLACES)
        commands, paid = await app.list(subject="seller-7"), list(shop.paid)
        assert {"hook:hear", "semel.undo:payout", "settle"} < {c.action for c in commands}

        done = await app.erase("seller-7", actor="ann")
        assert (done.erased, done.unfinished) == (len(commands), ())
        assert found_in(data := stored()) == []
        assert digest_of("S7-arg") not in data and digest_of("S7-signal") not in data
        assert found_in(data, "S8-") == list(Shop.PLACES)
        assert (await app.erase("seller-7")).erased == 0

        for account in ("S7-arg", "another"):
            with pytest.raises(semel.ResultUnavailable, match="erased"):
                await shop.payout.once("seller-7/paid").run(account)
        with pytest.raises(semel.Failed):
            await shop.settle.once("seller-7").run("S7-arg")
        assert not await shop.settle.signal("seller-7", "go", "S7-signal", id="1")
        await app.drain()
        assert (shop.paid, found_in(stored())) == (paid, [])
        last = (await app.get(shop.payout, "seller-7/paid")).history[-1]
        assert (last.event, last.actor) == ("erased", "ann")


async def test_digests_that_pruning_left_go_too(url, stored):
    shop = Shop(url)
    async with shop.app:
        await shop.trade()
    run = CliRunner().invoke
    await asyncio.to_thread(run, main, ["prune", "--older-than", "0", "--url", url])
    assert digest_of("S7-arg") in stored()
    words = ["erase", "seller-7", "--json", "--rewrite", "--url", url]
    said = json.loads((await asyncio.to_thread(run, main, words)).stdout)
    assert (said["unfinished"], said["rewritten"]) == ([], True)
    assert digest_of("S7-arg") not in stored() and found_in(stored()) == []


@pytest.mark.parametrize("keys", [None, A])
async def test_what_is_unfinished_or_still_needed_is_reported_and_left_whole(url, keys):
    shop = Shop(url, keys)

    @shop.app.workflow
    async def order(ctx) -> str:
        first = await shop.payout.once(ctx.child_key("pay")).run("S7-arg")
        await ctx.receive("go", str)
        return first

    async with shop.app as app:
        waiting = await order.once("k", subject="seller-7").submit()
        doubt = await shop.payout.once("lost", subject="seller-7").submit("S7-arg", "lost")
        await app.drain()
        (step,) = await app.list(parent=waiting.id)
        assert set((await app.erase("seller-7")).unfinished) == {waiting.id, step.id, doubt.id}
        await order.signal("k", "go", "", id="1")
        assert await order.once("k").run() == "S7-result"
        assert (await app.erase("seller-7")).unfinished == (doubt.id,)
        assert (await app.command(step.id)).result is None


@pytest.mark.parametrize("keys", [None, A])
async def test_findings_charges_and_resources_give_nothing_away(url, stored, keys):
    app = semel.App("shop", url=url, encryption_keys=keys)
    app.budget("cents", cap=5, per="iban")

    @app.action(cost=lambda cents: {"cents": cents})
    async def payout(ctx, iban: str, cents: int) -> None:
        await ctx.track("hold", stamp="1", iban=iban)

    @payout.revert
    async def release(ctx, hold) -> None: ...

    @payout.reconcile
    async def gone(ctx, holds):
        return holds

    async with app:
        paid = await payout.once("k", subject="seller-7").submit("S7-arg", 5)
        await app.drain()
        await app.reconcile()
        await app.drain()
        await payout.settle([semel.Line(paid.token, cents=6)], apply=True)
        (finding,) = await app.findings()
        await app.dismiss(finding.id, note="S7-note")
        assert found_in(stored()) == ([] if keys else ["arg", "note"])
        await app.erase("seller-7")
        assert found_in(data := stored()) == [] and finding.id.encode() not in data
        assert f'"{value_of("S7-arg")}"'.encode() not in data  # as a command's facts have it
        with pytest.raises(semel.Failed, match="Over budget"):
            await payout.once("another").run("S7-arg", 1)
