"""Arguments that only a run knows, that are secret, or that the app's own validators choke on."""

import json
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Secret, SecretStr

import semel
from semel.core.command import as_json
from tests.plans.support import UNTIL_SOLD_OUT, Shop, phase, plan, step, steps_of

SHELVES = {"lamp": "lamp"}


class Paid(BaseModel):
    card: Secret[dict[str, str]]


def unknown_code(code):
    raise ValueError(f"{code} is not a code of ours")


@pytest.fixture
async def shop(sqlite_url):
    shop = Shop(sqlite_url)
    shop.app.event("paid", Paid)

    @shop.app.action(risk="notify")
    async def redeem(ctx, code: Annotated[str, AfterValidator(unknown_code)]) -> None: ...

    @shop.app.action(risk="notify")
    async def restock(ctx, item: Annotated[str, AfterValidator(SHELVES.__getitem__)]) -> None: ...

    @shop.app.action
    async def order(ctx, count: int, pin: SecretStr) -> None: ...

    async with shop.app:
        yield shop


async def problems_of(shop, *steps):
    report = await shop.plans.check(plan(phase(*steps), trigger=UNTIL_SOLD_OUT))
    return "\n".join(problem.text for problem in report.problems)


async def test_a_validator_that_quotes_a_substituted_secret_does_not_show_it(shop):
    steps = step("coupon", name="c"), step("redeem", code="${steps.c.code}")
    found = json.dumps(await shop.done(await shop.start(phase(*steps))))
    assert "is not a code of ours" in found and "hunter2" not in found


async def test_a_field_of_a_secret_mapping_is_substituted_and_stays_masked(shop):
    main, event = phase(step("mail", text="${event.card.number}")), {"card": {"number": "x4242"}}
    await shop.done(await shop.start(main, trigger={"event": "paid"}, event=event))
    assert shop.sent == ["x4242"]
    (command,) = await shop.app.list(action="mail")
    assert "x4242" not in json.dumps(as_json(command)["args"])


async def test_a_written_secret_is_refused_beside_a_reference_too(shop):
    said = await problems_of(shop, step("order", count="${event.count}", pin="1234"))
    assert "pin is a secret" in said


async def test_a_validator_that_raises_refuses_its_step_and_is_not_given_a_reference(shop):
    assert "validation raised KeyError" in await problems_of(shop, step("restock", item="vase"))
    assert "no argument 'iten'" in await problems_of(shop, step("restock", iten="${event.item}"))
    main = phase(step("restock", item="${event.item}"))
    run = await shop.start(main, trigger=UNTIL_SOLD_OUT, event={"item": "vase"})
    (refused,) = steps_of(await shop.done(run))
    assert "validation raised KeyError" in refused["reason"]


async def test_a_cost_too_large_to_add_up_refuses_its_step(shop):
    assert "over the limit" in await problems_of(shop, *[step("mail", text="", copies=10**308)] * 2)
    main = phase(step("mail", text="", copies="${event.count}"))
    run = await shop.start(main, trigger=UNTIL_SOLD_OUT, event={"item": "", "count": 10**400})
    assert "over the limit" in steps_of(await shop.done(run))[0]["reason"]


async def test_a_key_that_started_a_run_is_refused_with_another_event(shop):
    run = await shop.start(phase(), trigger=UNTIL_SOLD_OUT, event={"item": "lamp"})
    assert (await shop.plans.start("sale", key="k", event={"item": "lamp"}))["id"] == run
    with pytest.raises(semel.KeyConflict) as conflict:
        await shop.plans.start("sale", key="k", event={"item": "vase"})
    assert conflict.value.arguments == ("item",)
    with pytest.raises(semel.KeyConflict):
        await shop.plans.start("sale", key="k")
