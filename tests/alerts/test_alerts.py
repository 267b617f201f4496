import contextlib
import logging
import sys
from pathlib import Path

import mcp
import pytest
from click.testing import CliRunner

import semel
from semel.app import binding_of
from semel.cli import main
from semel.operations import alerts, doctor
from semel.testing import sandbox
from tests.mcp.test_gateway import Shop
from tests.support.waiting import eventually, reaches


def lost_payouts(app, **options):
    @app.action(**options)
    async def payout(ctx, account: str = "") -> None:
        raise TimeoutError(f"no reply about {account}")

    return payout


async def doubts(app, payout, keys):
    await app.submit_many(payout, [(str(key), {"account": "DE02 1203"}) for key in keys])
    await app.drain()


def announcer(app, service):
    """One that the test drives, for an app that has no address yet and so none of its own."""
    app.alerts(service.url, link="https://ops.example/semel/")
    return alerts.Announcer(binding_of(app).current(), alerts.alerts_of(binding_of(app).registry))


async def told(app, service, looking):
    """The messages of two looks: the first sees what is new, and the second that it is all."""
    await binding_of(app).ready()
    await looking.look(), await looking.look()
    await app.drain()
    messages, service.messages = service.messages, []
    return messages


async def test_sixty_doubts_make_one_message_however_many_workers_look(app, service):
    payout = lost_payouts(app)
    async with app:
        first, second = announcer(app, service), announcer(app, service)
        await binding_of(app).ready()
        for keys in (range(20), range(20, 60)):
            await doubts(app, payout, keys)
            assert await first.look() == await second.look() == []
        body = "60 commands are in doubt: payout\nhttps://ops.example/semel/console/"
        assert await told(app, service, first) == [("shop: 60 commands are in doubt", body)]
        assert await told(app, service, second) == []


async def test_more_of_a_kind_waits_until_the_last_are_dealt_with_or_time_has_passed(
    app, service, monkeypatch
):
    payout = lost_payouts(app)
    async with app:
        looking = announcer(app, service)
        await doubts(app, payout, "a")
        doubt = await app.get(payout, "a")
        ((_, body),) = await told(app, service, looking)
        assert body.endswith(f"/console/commands/{doubt.id}")

        await app.resolve(doubt.id, semel.DidNotHappen(), retry=True)
        await doubts(app, payout, "b")
        assert [title for title, _ in await told(app, service, looking)] == [
            "shop: 2 commands are in doubt"
        ]
        await doubts(app, payout, "c")
        assert await told(app, service, looking) == []
        monkeypatch.setattr(alerts, "REPEAT_SECONDS", 0)
        assert len(await told(app, service, looking)) == 1


async def test_every_kind(sqlite_url, service):
    app = semel.App("shop")
    app.budget("cents", cap=10, every="day")
    payout, checked = lost_payouts(app), lost_payouts(app, name="checked")
    checked.check(lambda ctx, account: None)

    @app.action(approval=True)
    async def refund(ctx) -> None: ...

    @app.action(cost=lambda cents: {"cents": cents})
    async def charge(ctx, cents: int) -> None: ...

    @charge.undo
    async def give_back(ctx, charged) -> None:
        raise semel.Refused("too late")

    steps = ["first"]

    @app.workflow
    async def order(ctx) -> None:
        await charge.once(ctx.child_key(steps[0])).run(0)
        await ctx.sleep("rest", "1s")

    app.schedule(refund, "* * * * *", overlap="skip", name="payday")
    async with sandbox(app, url=sqlite_url) as clock:
        looking = announcer(app, service)
        await doubts(app, payout, "ab"), await doubts(app, checked, "a")
        await order.once("k").submit()
        await clock.advance(0)
        steps[0] = "renamed"
        await charge.once("a").run(10)
        await app.undo((await app.get(charge, "a")).id)
        await charge.once("b").submit(10)
        await app.pause(payout)
        ruled_out = await app.resolve((await app.get(payout, "b")).id, semel.DidNotHappen())
        await payout.settle([semel.Line(ruled_out.token), semel.Line("Rent")], apply=True)
        await clock.advance("2s")
        ((title, body),) = await told(app, service, looking)
        assert title == "shop: several things need a person"
        assert body.splitlines()[:-1] == [
            "1 command is in doubt: payout",
            "1 command has conflicting evidence: payout",
            *(["1 command waits for approval: refund"] * ("approval" in body)),
            "1 workflow is parked for a person: order",
            "1 undo has failed: charge",
            "1 action is paused: payout",
            "1 budget is spent: cents",
            "1 finding of a statement is open: payout",
        ]
        await clock.advance("11m")
        ((_, later),) = await told(app, service, looking)
        assert "1 command is in doubt: checked" in later
        assert "1 command waits for approval: refund" in body + later
        assert "scheduled ticks were skipped or missed: payday" in later


async def test_an_alert_outlasts_an_outage_and_its_worker(url, service, caplog):
    caplog.set_level(logging.DEBUG)
    heard = []

    def shop():
        app = semel.App("shop", url=url)
        app.alerts(service.url)
        app.on("succeeded", name="hear")(lambda ctx, command: heard.append(command))
        return app, lost_payouts(app)

    service.is_down = True
    app, payout = shop()
    async with app:
        await doubts(app, payout, "a")
        await eventually(lambda: service.refused)
    app, _ = shop()
    async with app.open(work=False):
        found = (await doctor.examine(binding_of(app).current())).findings
        assert "Alerts that have not got through: 1." in [finding.text for finding in found]
    service.is_down = False
    async with app:
        (alert,) = await app.list(action="semel.alert")
        await reaches(app, "semel.alert", alert.key, "succeeded")
        await app.drain()
        stored = repr([(c.args, c.history) for c in await app.list()])
    assert ([title for title, _ in service.messages], heard) == (
        ["shop: 1 command is in doubt"],
        [],
    )
    assert "DE02" not in str(service.messages)
    assert "s3cret" not in stored + "".join(
        r.getMessage() for r in caplog.records if "urllib3" not in r.name
    )


async def test_a_sandbox_sends_none(service):
    app = semel.App("shop")
    app.alerts(service.url)
    payout = lost_payouts(app)
    async with sandbox(app) as clock:
        await doubts(app, payout, "a")
        await clock.advance("1h")
        assert await app.list(action="semel.alert") == []


def test_a_bad_address_is_refused_without_being_quoted():
    with pytest.raises(semel.InvalidInput, match="apprise cannot send to slak://") as caught:
        semel.App("shop").alerts("slak://s3cret")
    assert "s3cret" not in str(caught.value)
    with pytest.raises(semel.InvalidInput, match="link must be the server's address"):
        semel.App("shop").alerts("json://127.0.0.1", link="ops.example")


APP = """
import semel
app = semel.App("shop")

@app.action
async def payout(ctx) -> None:
    raise TimeoutError
"""


def test_the_command_line_tries_the_address_and_a_run_from_cron_alerts(
    service, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def semel_(*words):
        with contextlib.suppress(KeyError):
            del sys.modules["cron_shop"]
        return CliRunner().invoke(main, words, catch_exceptions=False)

    assert semel_("alerts", "test").exit_code == 2
    monkeypatch.setenv("SEMEL_ALERTS", service.url)
    tried = semel_("alerts", "test")
    assert (tried.exit_code, "took it" in tried.output, "s3cret" in tried.output) == (
        0,
        True,
        False,
    )

    Path("cron_shop.py").write_text(APP)
    Path("rows.csv").write_text("id\n1\n2\n3\n")
    assert semel_("run", "cron_shop.py", "payout", "rows.csv", "--key", "{id}", "-y").exit_code == 3
    titles = [title for title, _ in service.messages]
    assert titles == ["semel: a test of alerts", "shop: 3 commands are in doubt"]
    service.is_down = True
    assert semel_("alerts", "test").exit_code == 1


async def test_a_gateway_on_stdio_alerts(service, tmp_path):
    shop, hasty = Shop(tmp_path), "from semel.operations import alerts; alerts.LOOK_SECONDS = 0.02"
    words = ["-c", f"{hasty}; from semel.cli import main; main()", "gateway", str(shop.file)]
    environment = {"SEMEL_ALERTS": service.url, "no_proxy": "*"}
    process = mcp.StdioServerParameters(command=sys.executable, args=words, env=environment)
    async with mcp.Client(process, cache=None) as client:
        await client.call_tool("refund", {"order": "breaks"})
        await eventually(lambda: service.messages)
    assert [title for title, _ in service.messages] == ["gateway: 1 command is in doubt"]
