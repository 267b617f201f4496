"""Renaming, retiring and republishing plans."""

import asyncio
import json

import httpx
import pytest
from click.testing import CliRunner

import semel
from semel.access import tokens
from semel.app import binding_of
from semel.cli import main
from semel.plans import source
from semel.web.application import create_api
from tests.console.visiting import buttons, operating, text_of
from tests.plans.support import UNTIL_SOLD_OUT, Shop, log_of, phase, plan, step
from tests.plans.test_schedules import FRIDAYS, MAIL, published, restart_at

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
TEXT = """# Every week.
name: sale  # as the staff call it
phases: [{name: main, steps: [{action: mail, args: {text: hello}}]}]
"""


async def cli(url, *words):
    return (await asyncio.to_thread(CliRunner().invoke, main, [*words, "--url", url])).output


@pytest.mark.parametrize(
    ("url", "how"), [("sqlite", "command"), ("postgres", "file")], indirect=["url"]
)
async def test_a_renamed_scheduled_plan_fires_once(url, clock, how):
    shop = await published(url, clock, MAIL)
    async with shop.app:
        first = await shop.plans.start("sale", key="k")
        await shop.done(first["id"])
        with pytest.raises(semel.InvalidInput, match="add `renamed_from: sale`"):
            await shop.plans.publish(plan(MAIL, schedule=FRIDAYS, name="fair"))
        for _ in "12":
            if how == "command":
                assert "is now fair" in await cli(url, "plan", "rename", "sale", "fair")
            else:
                await shop.plans.publish(
                    plan(MAIL, schedule=FRIDAYS, name="fair", renamed_from="sale")
                )
        assert [(p["name"], p["version"]) for p in await shop.plans.list()] == [("fair", 2)]
        assert [schedule["name"] for schedule in await shop.app.schedules()] == ["plan:fair"]
        assert (await shop.plans.start("fair", key="k"))["id"] == first["id"]
        with pytest.raises(semel.InvalidInput, match="sale was renamed to fair"):
            await shop.plans.publish(plan(MAIL, schedule=FRIDAYS))
    runs, log = await restart_at(shop, clock, "2020-01-03T20:00:02")
    assert [run["plan"] for run in runs] == ["fair", "fair"] and shop.sent == ["on", "on"]
    assert "Renamed from sale to fair" in log


@on_sqlite
async def test_a_rename_keeps_comments_and_runs_and_takes_no_name_that_is_in_use(shop):
    await shop.plans.publish(TEXT)
    await shop.plans.publish(plan(phase(until=UNTIL_SOLD_OUT), MAIL | {"name": "b"}, name="other"))
    run = (await shop.plans.start("other", key="k"))["id"]
    await shop.until(run, says="Waiting")
    assert (await shop.plans.rename("sale", "fair"))["source"] == TEXT.replace("sale", "fair")
    for taken in ("sale", "fair"):
        with pytest.raises(semel.InvalidInput, match="is taken"):
            await shop.plans.rename("other", taken)
    with pytest.raises(semel.InvalidInput, match="letters, digits"):
        await shop.plans.rename("other", "a/b")
    assert (await shop.plans.rename("fair", "sale"))["source"] == TEXT
    await shop.plans.rename("other", "another")
    await shop.app.emit("sold_out", {"item": "lamp"}, key="e")
    assert (await shop.done(run))["plan"] == "another" and shop.sent == ["on"]
    assert [found["id"] for found in await shop.plans.runs("another")] == [run]


@pytest.mark.parametrize(
    "text",
    ['{"name": "a", "x": 1}', "name: &n a\nx: *n", "<<: {name: a}\nx: é", "x: é\r\nname: 'a'\r\n"],
)
@pytest.mark.parametrize("name", ["b", "2030", "true"])
def test_renamed_text_says_the_same_but_for_its_name(text, name):
    wanted = source.Source(text).data | {"name": name}
    assert source.Source(source.renamed(text, name)).data == wanted


async def test_nothing_starts_a_retired_plan_until_it_is_published_again(url, clock):
    more = {"trigger": UNTIL_SOLD_OUT, "overlap": "allow"}
    shop = await published(url, clock, MAIL, **more)
    async with shop.app.open(work=False):
        under_way = await shop.plans.start("sale", key="k")
        assert "is retired" in await cli(url, "plan", "retire", "sale")
        assert "retired" in await cli(url, "plan", "list") and await shop.app.schedules() == []
        assert (await shop.plans.start("sale", key="k"))["id"] == under_way["id"]
        with pytest.raises(semel.InvalidInput, match="is retired"):
            await shop.plans.start("sale", key="new")
        await shop.app.emit("sold_out", {"item": "lamp"}, key="e")
    runs, _ = await restart_at(shop, clock, "2020-01-03T20:00:02")
    assert [run["state"] for run in runs] == ["completed"]
    async with shop.app:
        again = await shop.plans.publish(plan(MAIL, schedule=FRIDAYS, **more))
    assert (again["retired"], again["nextFireTime"]) == (False, "2020-01-10T20:00:00Z")
    runs, log = await restart_at(shop, clock, "2020-01-10T20:00:02")
    assert len(runs) == 2 and "Missed" not in log


@on_sqlite
async def test_the_api_renames_and_retires(shop):
    await shop.plans.publish(TEXT)
    token = await tokens.create(binding_of(shop.app).engine, "ann", "operator")
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(create_api(shop.app)),
        base_url="http://a/api",
        headers={"Authorization": f"Bearer {token}"},
    ) as http:
        assert (await http.put("/plans/sale/name", json={"name": "fair"})).json()["name"] == "fair"
        retired = (await http.delete("/plans/fair")).json()
        assert retired["retired"] and "Retired by ann" in log_of(retired)


@on_sqlite
async def test_an_edit_to_comments_alone_is_kept_and_moves_no_tick(url, clock):
    shop, text = Shop(url), f"{TEXT}schedule: {json.dumps(FRIDAYS)}\n"
    clock.set("2020-01-01T12:00")
    async with shop.app.open(work=False):
        await shop.plans.publish(text)
        assert (await shop.plans.publish(text.replace("\n", "\r\n")))["version"] == 1
        clock.set("2020-01-03T20:00:01")
        assert (await shop.plans.publish(edited := text.replace("week", "Friday")))["version"] == 2
        assert (await shop.plans.plan("sale"))["source"] == edited
    assert len((await restart_at(shop, clock, "2020-01-03T20:00:02"))[0]) == 1


@on_sqlite
async def test_the_dry_run_knows_a_cost_that_uses_no_reference(shop):
    def text(**args):
        return plan(phase(step("mail", **args)), trigger=UNTIL_SOLD_OUT)

    with pytest.raises(semel.InvalidInput, match="ask for 11 emails, and the cap is 10"):
        await shop.plans.publish(text(text="${event.item}", copies=11))
    for args, cost in (({}, {"emails": 1}), ({"copies": "${event.count}"}, None)):
        report = await shop.plans.check(text(text="${event.item}", **args))
        assert [facts.cost for facts in report.steps] == [cost]


@on_sqlite
async def test_a_run_that_skipped_a_step_for_its_budget_says_so_everywhere(shop, url):
    costly = step("mail", text="all", copies="${event.count}")
    event = {"item": "lamp", "count": 11}
    run = await shop.start(phase(costly, *MAIL["steps"]), trigger=UNTIL_SOLD_OUT, event=event)
    found = await shop.done(run)
    assert found["skippedSteps"] == ["main.1"] and shop.sent == ["on"]
    assert found["reason"].startswith("Partly completed, without 1 step: main.1 (it costs 11")
    assert (await shop.app.command(run)).result == found["reason"]
    assert (await shop.plans.runs())[0]["reason"] == found["reason"]
    for words in (["runs"], ["show", run]):
        assert "partly completed" in await cli(url, "plan", *words)
    async with operating(Shop(url).app, work=False) as operator:
        for path in ("plans", "plans/sale", f"runs/{run}"):
            page = text_of(await operator.page(path))
            assert "Partly completed" in page and "it costs 11 emails" in page
        await shop.plans.retire("sale")
        for path in ("plans", "plans/sale"):
            page = await operator.page(path)
            assert "Retired" in text_of(page) and not buttons(page, "rehearse")
