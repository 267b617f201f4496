"""Schedules through the command line and the API, and through prune, restore and import."""

import asyncio
import json

import httpx
import pytest
from click.testing import CliRunner

import semel
from semel.access import tokens
from semel.app import binding_of
from semel.cli import main
from semel.web.application import create_api
from tests.schedules.support import WEDNESDAY, Payroll, on_both_stores


async def cli(url, *words, status=0):
    result = await asyncio.to_thread(CliRunner().invoke, main, [*words, "--url", url])
    assert result.exit_code == status, result.output
    return result.output


async def doctor(url):
    result = await asyncio.to_thread(CliRunner().invoke, main, ["doctor", "--json", "--url", url])
    found = json.loads(result.stdout)["findings"]
    assert not [finding for finding in found if "semel.schedule" in finding["text"]]
    return " ".join(f"{f['status']}: {f['text']}" for f in found if f["topic"] == "schedules")


@on_both_stores
async def test_an_operator_sees_holds_releases_and_removes_one(url, clock):
    payroll = Payroll(url)
    await payroll.work_at(clock, WEDNESDAY)
    assert "warning: Schedules that no live worker declares: shop/pay" in await doctor(url)
    clock.set("2020-01-01T12:00")
    await cli(url, "schedule", "release", "pay")  # SQLite takes up the new time at a write
    assert "failed: Schedules with a tick due" in await doctor(url)
    async with payroll.app as app:
        await app.drain()
        assert "warning: Schedules that missed or skipped" in await doctor(url)
        assert "2020-01-01T09:00:00Z (missed)" in await cli(url, "schedule", "list")
        assert payroll.heard[0].id in await cli(url, "schedule", "show", "pay")
        await cli(url, "retry", payroll.heard[0].id)
        assert (await doctor(url)).startswith("ok")
        assert "live worker declares" in await cli(url, "schedule", "remove", "pay", status=2)
        ticks = [c for c in await app.list(state="pending") if c.action.startswith("semel.sch")]
        with pytest.raises(semel.InvalidInput, match="hold the schedule"):
            await app.cancel(ticks[0].id)
        assert "before its time" in await cli(url, "retry", ticks[0].id, status=2)
        await app.drain()
    assert "pay is held" in await cli(url, "schedule", "hold", "pay", "--note", "audit")
    await payroll.work_at(clock, "2020-01-02T09:00:01")
    assert "Held schedules" in await doctor(url)
    assert "2020-01-03T09:00:00Z" in await cli(url, "schedule", "release", "pay")
    assert "It was held for 1 tick." in await cli(url, "schedule", "show", "pay")
    assert "did you mean 'pay'" in await cli(url, "schedule", "show", "pya", status=2)
    await cli(url, "schedule", "remove", "pay")
    assert await doctor(url) == "" and payroll.paid == ["01-01T09:00"]


async def test_the_api_lists_and_holds(url):
    async with Payroll(url, name="pay/eu").app as app:
        viewer, operator = [
            {"Authorization": f"Bearer {await tokens.create(binding_of(app).engine, role, role)}"}
            for role in ("viewer", "operator")
        ]
        transport = httpx.ASGITransport(create_api(app))
        async with httpx.AsyncClient(transport=transport, base_url="http://a/api") as http:
            listed = (await http.get("/schedules", headers=viewer)).json()["schedules"]
            assert listed == await app.schedules()
            held = {"url": "/schedules/pay%2Feu", "json": {"held": True}}
            assert (await http.post(**held, headers=viewer)).status_code == 403
            shown = (await http.post(**held, headers=operator)).json()
            assert (shown["state"], shown["log"][-1]["text"]) == ("held", "Held by operator.")
            assert (await http.get("/schedules/none", headers=viewer)).status_code == 404
            assert (await http.delete("/schedules/pay/eu", headers=operator)).status_code == 409


@on_both_stores
async def test_a_restore_holds_it_and_a_prune_that_forgets_keys_repeats_nothing(url, clock):
    payroll = Payroll(url)
    await payroll.work_at(clock, WEDNESDAY)
    await payroll.work_at(clock, "2020-01-01T09:00:01")
    clock.set("2020-01-01T09:01")
    await cli(url, "prune", "--older-than", "1s", "--forget-keys")
    await payroll.work_at(clock, "2020-01-01T09:02")
    await payroll.work_at(clock, "2020-01-02T09:00:01")
    assert "`semel schedule release NAME`: pay" in await cli(url, "restored")
    await payroll.work_at(clock, "2020-01-03T09:00:01")
    assert payroll.paid == ["01-01T09:00", "01-02T09:00"]


async def test_a_snapshot_goes_into_a_ledger_that_has_the_schedule_already(
    sqlite_url, postgres_url, clock, tmp_path
):
    here = Payroll(sqlite_url)
    there = Payroll(postgres_url, paid=here.paid)
    for payroll in (here, there):
        await payroll.work_at(clock, WEDNESDAY)
    await here.work_at(clock, "2020-01-01T09:00:01")
    await cli(sqlite_url, "export", str(tmp_path / "all"))
    await cli(postgres_url, "import", str(tmp_path / "all"))
    for moment in ("2020-01-01T09:01", "2020-01-02T09:00:01"):
        await there.work_at(clock, moment)
    assert here.paid == ["01-01T09:00", "01-02T09:00"] and not there.heard


async def test_a_release_mends_a_schedule_that_fired_while_the_clock_was_far_ahead(url, clock):
    payroll = Payroll(url)
    for moment in (WEDNESDAY, "2021-01-01T12:00", WEDNESDAY):
        await payroll.work_at(clock, moment)
    assert "by a clock that was ahead" in await doctor(url)
    for verb in ("hold", "release"):
        await cli(url, "schedule", verb, "pay")
    await payroll.work_at(clock, "2020-01-01T09:00:01")
    assert payroll.paid == ["01-01T09:00"]
