"""What is used of limits and budgets, through each face; and costs that bind nothing."""

import asyncio
import json
import logging

import pytest
from click.testing import CliRunner
from prometheus_client import CollectorRegistry

import semel
import semel.observe
from semel.cli import main
from semel.operations.doctor import examine
from semel.runtime.engine import open_existing
from tests.support.scripted import connect


async def cli(url, *words):
    result = await asyncio.to_thread(CliRunner().invoke, main, [*words, "--url", url])
    assert result.exit_code == 0, result.output
    return result.stdout


async def about_budgets(url):
    async with open_existing(url) as engine:
        return [f.text for f in (await examine(engine)).findings if f.topic == "budgets"]


async def test_use_is_shown_without_the_code_and_a_spent_budget_is_reported(app, url, bank):
    app.budget("cents", cap=100, per="seller")
    seller = app.limit("seller", rate="5/h", per="seller")
    payout = bank.declare(app, limits=[seller], concurrency=3)
    async with app:
        await payout.once("a").run(cents=70, seller="ann")
        await payout.once("b").run(cents=80, seller="bob")
        await payout.once("more than any cap").submit(cents=999, seller="bob")
        await app.drain()
        assert await about_budgets(url) == ["Every cap has room."]
        await payout.once("c").submit(cents=40, seller="ann")
        await app.drain()
        registry = CollectorRegistry()
        registry.register(semel.observe.Collector(app))
        labels = {"app": "shop", "budget": "cents"}
        samples = await asyncio.to_thread(
            lambda: [s for m in registry.collect() for s in m.samples]
        )
        (budget,), (own, shared) = await app.budgets(), sorted(await app.limits(), key=str)[::-1]
    assert {s.name: s.value for s in samples if s.labels == labels} == {
        "semel_budget_cap": 100,
        "semel_budget_used": 80,
        "semel_budget_spent": 1,
        "semel_budget_waiting_commands": 0,
    }
    assert budget["values"] == [
        {"value": "ann", "used": 70, "spent": True},
        {"value": "bob", "used": 80, "spent": False},
    ]
    assert (own["name"], own["actions"], own["concurrency"]) == (None, ["payout"], 3)
    assert [(each["value"], each["starts"]) for each in shared["values"]] == [
        ("ann", 1),
        ("bob", 1),
    ]
    assert json.loads(await cli(url, "budgets", "--json")) == budget
    assert "seller ann 70 100 spent never" in " ".join((await cli(url, "budgets")).split())
    assert "seller bob 0 1 of 5/3600s payout" in " ".join((await cli(url, "limits")).split())
    assert await about_budgets(url) == [
        "Spent budgets: shop/cents (70 of 100 used for seller 'ann')."
    ]


async def test_a_cost_that_binds_nothing_is_reported_until_it_does(url, bank, caplog):
    def warnings():
        found = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
        caplog.clear()
        return [text.partition(". ")[0] for text in found if "no cap" in text]

    app = semel.App("shop", url=url)
    app.budget("cents", default=1000)
    bank.declare(app)
    app.action(name="mail", cost={"emails": 1})(lambda ctx: None)
    async with app:
        assert warnings() == ["no cap binds the cost of mail (emails), payout"]

    app = semel.App("shop", url=url)
    app.budget("emails", cap=10)
    payout = bank.declare(app)
    app.action(name="mail", cost={"emails": 1})(lambda ctx: None)
    async with app:
        await payout.once("a").run(cents=99_999)
    assert warnings() == ["no cap binds the cost of payout (cents)"]
    assert await about_budgets(url) == ["Costs that no cap binds: shop/payout (cents)."]

    app.budget("cents", cap=1000)
    async with app:
        assert (warnings(), await about_budgets(url)) == ([], ["Every cap has room."])


async def test_no_value_is_stored_outside_the_arguments(sqlite_url, bank):
    app = semel.App("shop", url=sqlite_url)
    app.budget("cents", cap=100, per="seller")
    payout = bank.declare(app, limits=[app.limit("seller", rate="5/h", per="seller")])
    async with app:
        await payout.once("a").run(cents=70, seller="ann@example.com")
        await cli(sqlite_url, "prune", "--older-than=0")
        assert (await app.budgets())[0]["values"][0]["value"].startswith("#")
        with pytest.raises(semel.Failed, match="70 of 100 are used"):
            await payout.once("b").run(cents=70, seller="ann@example.com")
        await cli(sqlite_url, "prune", "--older-than=0")
    with connect(sqlite_url) as connection:
        assert "ann@example.com" not in "".join(connection.iterdump())
