"""Signals and waits as the server, the client, the console and the command line show them."""

import json

import pytest

import semel
from semel.app import binding_of
from semel.modules.manifest import manifest
from tests.console.visiting import buttons, operating, text_of
from tests.server.conftest import _served
from tests.workflows.support import Bank
from tests.workflows.test_deploys import Shop
from tests.workflows.test_upkeep import semel_


@pytest.fixture
def app(sqlite_url):
    app = semel.App("shop", url=sqlite_url)
    Bank(app)

    @app.workflow
    async def order(ctx) -> list:
        if ctx.key == "sleeps":
            await ctx.sleep("nap", "2d")
        return [await ctx.receive("paid", int), await ctx.receive("paid", int, timeout="2d")]

    return app


async def test_over_http_and_by_the_client(app):
    signal = {"workflow": "order", "key": "k", "name": "paid", "id": "1", "value": "5"}
    async with _served(app) as api, semel.Client(api.url, token=api.tokens["caller"]) as client:
        post = api.http.post
        first = await post("/api/signals", json=signal)
        assert first.json() == {"replayed": False, "command": None, "state": None}
        assert (await post("/api/signals", json=signal)).headers["Idempotent-Replayed"] == "true"
        refused = [
            await post("/api/signals", json=signal, headers=api.as_("viewer")),
            await post("/api/signals", json=signal | {"workflow": "odrer"}),
            await post("/api/signals", json=signal | {"workflow": "act"}),
            await post("/api/signals", json=signal | {"workflow": "semel.plan"}),
            await post("/api/signals", json=signal | {"id": None}),
        ]
        assert [response.status_code for response in refused] == [403, 404, 400, 400, 400]
        with pytest.raises(semel.KeyConflict):
            await client.signal("order", "k", "paid", 6, id="1")
        command = await client.once("order", "k").submit()
        assert await client.signal("order", "k", "paid", 7)
        done = await client.wait(command.id)
    assert done.result == [5, 7]
    assert "the caller" in [event.actor for event in done.history if event.event == "signalled"]


async def test_the_command_line_says_where_a_signal_went(app, sqlite_url):
    async with app:
        words = ("signal", "order", "k", "paid", "--value-json", 5, "--id", "1")
        assert "no such workflow yet" in await semel_(*words, url=sqlite_url)
        (command,) = await app.submit_many("order", {"k": {}})
        again = json.loads(await semel_(*words, "--json", url=sqlite_url))
        assert (again["replayed"], again["command"]) == (True, command.id)
        await app.drain()
        assert "Waiting for the signal 'paid' until" in await semel_(
            "show", command.id, url=sqlite_url
        )


async def test_the_console_says_what_a_workflow_waits_for(app):
    async with operating(app) as operator:
        found = await app.submit_many("order", {"sleeps": {}, "waits": {}})
        await app.drain()
        sleeps, waits = [text_of(await operator.page(f"commands/{c.id}")) for c in found]
    assert "It sleeps, and wakes in" in sleeps
    assert "It waits for the signal 'paid'." in waits


async def test_the_console_lists_a_diverged_workflow_and_can_order_it_on(sqlite_url):
    charges = {"a": 0}
    await Shop(sqlite_url, charges, "charge").start(["a"])
    shop = Shop(sqlite_url, charges, "capture")
    async with operating(shop.app) as operator:
        await shop.approve_all()
        page = await operator.page("")
        assert "Stuck workflows" in page and "checkout/a/capture" in text_of(page)
        (button,) = buttons(page, "diverge")
        assert (await operator.press(button, "go-on")).status_code == 200
        await shop.app.drain()
        assert await shop.states() == {"succeeded": 1}


async def test_the_manifest_and_the_list_of_actions_have_what_is_declared(app):
    app.budget("cents", cap=10, every="day")
    limits, approval = [app.limit("bank", rate="3/s")], semel.Approval(when=lambda: True, people=2)
    app.workflow(name="newer", version=3, undo=True)(lambda ctx: None)
    pay = app.action(name="pay", limits=limits, approval=approval)(lambda ctx: None)
    pay.undo(lambda ctx, paid: None)
    app.schedule(pay, "0 9 * * *")
    declared = manifest(binding_of(app).registry)
    # So that a copy which an earlier release froze still matches.
    assert not {"version", "undo", "people", "limits"} & declared["actions"]["order"].keys()
    async with _served(app) as api:
        served = (await api.http.get("/api/manifest")).json()
        listed = {a["name"]: a for a in (await api.http.get("/api/actions")).json()["actions"]}
    for actions in (declared["actions"], served["actions"], listed):
        assert [actions["pay"][n] for n in ("undo", "people", "approvalWhen")] == [True, 2, True]
        assert actions["newer"]["undo"]
    for whole in (declared, served):
        assert whole["actions"]["newer"]["version"] == 3
        assert whole["actions"]["pay"]["limits"] == list(whole["limits"]) == ["bank"]
        assert whole["budgets"]["cents"]["cap"] == 10
        assert whole["schedules"]["pay"]["cron"] == "0 9 * * *"
