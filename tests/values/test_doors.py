"""The same values by HTTP, the client, MCP, the command line and plans."""

import json
from datetime import datetime
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, Secret, SecretStr

import semel
from semel.core.command import as_json
from tests.plans.support import phase, plan, step
from tests.support.waiting import eventually
from tests.values.support import NINE, Change, Charge, Echo, Login, Money, Order


class Visit(BaseModel):
    at: datetime
    change: Change
    order: Order


async def test_a_body_is_validated_once_and_repeats(app, served):
    charge, order = Echo(app, Charge, "charge"), Echo(app, Order, "order")
    async with served(app) as api:
        for _ in range(2):
            told = await api.settled("charge", "k", {"value": {"cents": 1000}})
            assert told["args"]["value"]["cents"] == told["result"]["cents"] == 1030
            await api.settled("order", "k", {"value": {"item": "lamp"}})
        answer = await api.submit("charge", "other", {"value": {"cents": True}})
        assert answer.status_code == 400 and "value.cents" in answer.text
    assert [seen.cents for seen in charge.seen] == [1030]
    assert [seen.model_fields_set for seen in order.seen] == [{"item"}]


async def test_the_client_passes_and_gets_the_same_or_refuses(app, served):
    visit, charge = Echo(app, Visit, "visit"), Echo(app, Charge, "charge")

    def made():
        return Visit(at=NINE, change=Change(phone="555"), order=Order(item="lamp"))

    async with served(app) as api, semel.Client(api.url, token=api.tokens["operator"]) as client:
        mine = made()
        gots = [await client.once(visit.action, "k").run(value) for value in (mine, made())]
        for got in (*gots, *visit.seen):
            assert got == mine and got.at.tzinfo is NINE.tzinfo
            assert got.model_dump(exclude_unset=True) == mine.model_dump(exclude_unset=True)
        assert (await client.once(charge.action, "k").run({"cents": 1000})).cents == 1030
        with pytest.raises(semel.InvalidInput, match="value: the server would validate it"):
            await client.once(charge.action, "other").run(Charge(cents=1000))
    assert [seen.cents for seen in charge.seen] == [1030] and len(visit.seen) == 1


async def test_a_caller_cannot_get_past_the_validators(app, served):
    charge = Echo(app, Charge)
    cheaper = {"in": {"value": {"in": {"cents": {"is": 1, "was": "int"}}}}}
    async with served(app) as api:
        for hints in (cheaper, "text", {"in": {"value": {"set": ["memo"]}}}, {"in": {"x": {}}}):
            answer = await api.submit("echo", "k", {"value": {"cents": 1000}, "$semel": hints})
            assert answer.status_code == 400
    assert not charge.seen


async def test_what_a_model_hides_reaches_python_callers_and_no_viewer(app, served):
    class Card(BaseModel):
        last: str
        number: str = Field(exclude=True)

    @app.action
    async def issue(ctx) -> Card:
        return Card(last="4242", number="5555-4242")

    async with served(app) as api, semel.Client(api.url, token=api.tokens["operator"]) as client:
        assert (await issue.once("k").run()).number == "5555-4242"
        assert "5555-" not in json.dumps(await api.settled("issue", "k"))
        with pytest.raises(semel.ResultUnavailable, match="hidden field"):
            await client.once(issue, "k").run()


async def test_a_validators_own_exception_refuses_the_input(app, served):
    echo = Echo(app, Annotated[str, AfterValidator({"lamp": "lamp"}.__getitem__)])
    async with served(app) as api:
        command = as_json(await app.command(await echo.refused("lamp")))
        submitted = await api.submit("echo", "other", {"value": "sofa"})
        corrected = await api.control("retry", command, "1", args={"value": "sofa"})
        for answer in (submitted, corrected):
            assert answer.status_code == 400 and "KeyError" in answer.text
        with pytest.raises(semel.InvalidInput, match="KeyError"):
            await echo.run("sofa", "other")


async def test_a_flood_of_unknown_names_is_not_looked_at_one_by_one(app, served, monkeypatch):
    class Strict(BaseModel, extra="forbid"): ...

    echo = Echo(app, Strict)
    names = {f"n{number}": 0 for number in range(250_000)}
    async with served(app) as api:
        shape, sizes = echo.action._definition.codec.arguments, []
        validate = shape.from_json
        monkeypatch.setattr(
            shape, "from_json", lambda text: sizes.append(len(text)) or validate(text)
        )
        answer = await api.submit("echo", "k", names)
        assert answer.status_code == 400 and "n0" in answer.text and max(sizes) < 1_000
        answer = await api.submit("echo", "k", {"value": names})
        assert answer.status_code == 400 and "250,000 of its fields" in answer.text


async def test_no_schema_shows_a_secret_default(app, served):
    class Account(BaseModel):
        token: SecretStr = "hunter2"
        pin: Secret[str] = Field(default="hunter2")
        login: Login = {"user": "ann", "password": "hunter2"}

    seen = []
    app.event("opened", Account)

    @app.action
    async def sign_in(ctx, key: SecretStr = Field(default="hunter2"), also: Account | None = None):  # noqa: B008
        seen.append(key.get_secret_value())

    @app.action
    async def account(ctx) -> Account: ...

    async with served(app) as api:
        for path in ("/api/actions", "/api/manifest", "/openapi.json"):
            answer = await api.http.get(path, headers=api.as_("viewer"))
            assert "sign_in" in answer.text and "hunter2" not in answer.text, path
        assert "hunter2" not in json.dumps(await api.settled("sign_in", "k"))
    assert seen == ["hunter2"]


async def finished(app, *steps, event=None, **more):
    await app.plans.publish(plan(phase(*steps), **more))
    run = (await app.plans.start("sale", key="k", event=event))["id"]

    async def ended():
        found = await app.plans.run(run)
        return found if found["state"] not in ("pending", "running") else None

    return await eventually(ended)


async def test_a_plan_hands_a_model_and_a_time_on_as_they_are(app):
    class Booked(BaseModel):
        at: datetime

    app.event("booked", Booked)
    charge, when, text = Echo(app, Charge, "charge"), Echo(app, datetime, "when"), Echo(app, str)
    async with app:
        await finished(
            app,
            step("charge", name="first", value={"cents": 1000}),
            step("charge", value="${steps.first}"),
            step("when", value="${event.at}"),
            step("echo", value="${event.at}"),
            event=Booked(at=NINE),
            trigger={"event": "booked"},
        )
    assert [seen.cents for seen in charge.seen] == [1030, 1030]
    assert when.seen[0].tzinfo is NINE.tzinfo and text.seen == [NINE.isoformat()]


async def test_an_event_with_a_made_up_default_repeats(app, prune):
    app.event("ordered", Order)
    async with app:
        await app.emit("ordered", Order(item="lamp"), key="k")
        for _ in range(2):
            assert (await app.emit("ordered", Order(item="lamp"), key="k")).replayed
            with pytest.raises(semel.KeyConflict, match="item"):
                await app.emit("ordered", Order(item="sofa"), key="k")
            await prune()


async def test_a_secret_in_longer_text_is_not_shown_when_the_target_quotes_it(app, caplog):
    @app.action
    async def sign_in(ctx) -> Login:
        return Login(user="ann", password="hunter2")

    @app.action(risk="notify")
    async def fetch(ctx, header: str) -> None:
        raise semel.Refused(f"the token {header.split()[1]} has expired")

    async with app:
        steps = step("sign_in", name="s"), step("fetch", header="Bearer ${steps.s.password}")
        shown = json.dumps([await finished(app, *steps), *map(as_json, await app.list())])
    assert "has expired" in shown and "hunter2" not in shown + caplog.text


async def test_the_dry_run_finds_a_secret_beside_a_reference_and_a_boolean(app):
    Echo(app, Login), Echo(app, Money, "pay")

    async def problems(action, value):
        report = await app.plans.check(plan(phase(step(action, value=value))))
        return " ".join(problem.text for problem in report.problems)

    async with app:
        written = {"user": "${run.id}", "password": "hunter2"}
        assert "value.password is a secret" in await problems("echo", written)
        assert "value.amount: is true or false" in await problems("pay", {"amount": True})
