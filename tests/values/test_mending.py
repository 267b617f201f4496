"""Mending one argument, by a correction or by a deploy, leaves the others as they were."""

from datetime import datetime
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

import semel
from tests.values.support import NINE, Charge, Echo, Money, Order
from tests.values.test_corrections import correct, refusal  # noqa: F401

# ruff: noqa: F811


def positive(number):
    if number <= 0:
        raise ValueError("must be positive")
    return number


def as_given(charge, at):
    return (charge.cents, charge.model_fields_set, at.tzinfo) == (1030, {"cents"}, NINE.tzinfo)


async def test_a_correction_that_a_validator_refused_can_be_corrected(app, cli, correct):
    seen = []

    @app.action
    async def pay(ctx, n: Annotated[int, AfterValidator(positive)], charge: Charge, at: datetime):
        seen.append((n, charge, at))
        raise semel.Refused("no")

    async with app:
        command = await pay.once("k").submit(1, Charge(cents=1000), NINE)
        await app.wait(command.id, timeout=60)
        await cli("retry", command.id, "--set=n=-1", '--set=charge={"memo": ""}')
        await correct(command.id, n=2)
        await app.wait(command.id, timeout=60)
    n, charge, at = seen[-1]
    assert (n, charge.cents, at.tzinfo) == (2, 1030, NINE.tzinfo)


async def stored_before_a_deploy(app, url):
    before = semel.App(app.name, url=url)

    @before.action
    async def pay(ctx, charge: Charge, at: datetime, n: int): ...

    async with before.open(work=False):
        return await pay.once("k").submit(Charge(cents=1000), NINE, 7)


async def test_giving_a_parameter_that_a_deploy_added(app, url, correct):
    command, seen = await stored_before_a_deploy(app, url), []

    @app.action
    async def pay(ctx, charge: Charge, at: datetime, n: int, account: str):
        seen.append((as_given(charge, at), n, account))

    async with app:
        await correct(command.id, account="A-7")
        await app.wait(command.id, timeout=60)
    assert seen == [(True, 7, "A-7")]


async def test_a_deploy_whose_validator_converts_one_argument(app, url):
    command, seen = await stored_before_a_deploy(app, url), []
    text = Annotated[str, BeforeValidator(lambda number: f"#{number}")]

    @app.action
    async def pay(ctx, charge: Charge, at: datetime, n: text, memo: str = "none"):
        seen.append((as_given(charge, at), n, memo))

    async with app:
        await app.wait(command.id, timeout=60)
    assert seen == [(True, "#7", "none")]


@pytest.mark.parametrize("listed", [False, True])
async def test_a_mistyped_field_is_refused_and_the_old_amount_is_not_paid(app, refusal, listed):
    echo = Echo(app, list[Money] if listed else Money)
    stored, given = Money(amount=500_000), {"amount": 500_000, "curency": "JPY"}
    async with app:
        command = await echo.refused([stored] if listed else stored)
        message = await refusal(command, value=[given] if listed else given)
        assert "curency" in message and "currency" in message
        assert (await app.command(command)).state == "failed"


class Transfer(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    fee_cents: int = 0
    memo: str = Field("", serialization_alias="Memo")


@pytest.mark.parametrize("given", [{"fee_cents": 7, "memo": "b"}, {"feeCents": 7, "Memo": "b"}])
async def test_a_field_is_corrected_by_any_of_its_names(app, correct, given):
    echo = Echo(app, Transfer)
    async with app:
        command = await echo.refused(Transfer(feeCents=5, memo="a"))
        await correct(command, value=given)
        assert await echo.after(command) == Transfer(feeCents=7, memo="b")


async def test_pruned_models_in_a_list_take_no_defaults(app, prune, correct, refusal):
    echo = Echo(app, list[Money])
    async with app:
        command = await echo.refused([Money(amount=1, currency="JPY")])
        await prune()
        assert "value.0.currency" in await refusal(command, value=[{"amount": 500}])
        await correct(command, value=[{"amount": 500, "currency": "JPY"}])
        assert await echo.after(command) == [Money(amount=500, currency="JPY")]


async def test_the_command_line_leaves_no_field_to_be_made_up_at_each_reading(app, cli):
    echo, order = Echo(app, Order | None), Order(item="pen")
    whole = order.model_dump_json(include={"item", "id"})

    @app.action
    async def place(ctx) -> Order:
        raise OSError

    async with app:
        command = await echo.refused(None)
        assert "value.id" in await cli("retry", command, '--set=value={"item": "pen"}', status=2)
        await cli("retry", command, f"--set=value={whole}")
        assert await echo.after(command) == order

        doubt = await app.wait((await place.once("k").submit()).id, timeout=60)
        words = "resolve", doubt.id, "--happened", "--result-json"
        assert "give id too" in await cli(*words, '{"item": "pen"}', status=2)
        await cli(*words, whole)
        assert await place.once("k").run() == order


async def test_none_as_a_key_stays_none(app):
    echo, counts = Echo(app, dict[str | None, int]), {None: 1, "a": 2}
    async with app:
        assert await echo.run(counts) == counts
        assert await echo.run(counts) == counts
    assert echo.seen == [counts]


class Converted(Money):
    rate: float = 1.0


async def test_a_dict_does_not_turn_a_subclass_into_its_base(app):
    echo = Echo(app, Money)
    async with app:
        command = await echo.refused(Converted(amount=1, rate=160.0))
        with pytest.raises(semel.InvalidInput, match="value: is a Converted"):
            await app.retry(command, args={"value": {"amount": 5}})
        await app.retry(command, args={"value": Converted(amount=5, rate=160.0)})
        assert await echo.after(command) == Converted(amount=5, rate=160.0)
