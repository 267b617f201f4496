"""A correction changes what it names, and nothing else."""

import json
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, SecretStr

import semel
from tests.values.support import NINE, Change, Charge, Echo, Login, Money, WithFee

MASK = "**********"


class Trip(BaseModel):
    at: datetime
    price: Money = Field(alias="Price")
    charge: Charge
    change: Change


class Card(BaseModel):
    kind: Literal["card"] = "card"
    id: str
    limit: int = 1


class Bank(BaseModel):
    kind: Literal["bank"] = "bank"
    id: str
    limit: int = 2


@pytest.fixture(params=["with code", "without code"])
def correct(request, app, cli):
    async def correct(command, **args):
        if request.param == "with code":
            return await app.retry(command, args=args)
        words = [f"--set={n}={v if isinstance(v, str) else json.dumps(v)}" for n, v in args.items()]
        return await cli("retry", command, *words)

    return correct


@pytest.fixture(params=["with code", "without code"])
def refusal(request, app, cli):
    async def refusal(command, **args):
        if request.param == "without code":
            words = [
                f"--set={n}={v if isinstance(v, str) else json.dumps(v)}" for n, v in args.items()
            ]
            return await cli("retry", command, *words, status=2)
        with pytest.raises(semel.InvalidInput) as caught:
            await app.retry(command, args=args)
        return str(caught.value)

    return refusal


class Payout:
    def __init__(self, app):
        self.app, self.seen = app, []

        @app.action
        async def pay(
            ctx,
            account: str,
            cents: Annotated[int, Field(gt=0)] = 1,
            price: Money | None = None,
            fee: Decimal = Decimal(0),
            due: date | None = None,
            memo: str | None = None,
            pin: SecretStr | None = None,
            login: Login | None = None,
        ) -> Login:
            if account == "closed":
                raise semel.Refused("closed")
            if account == "silent":
                raise semel.Unknown("no answer")
            self.seen.append(dict(locals()))
            return Login(user="u", password="p")

        self.pay = pay

    async def stuck(self, account="closed", **args):
        return (await self.app.wait((await self.pay.once("k").submit(account, **args)).id)).id

    async def after(self, command):
        await self.app.wait(command, timeout=60)
        (seen,) = self.seen
        return seen


async def test_one_field_of_a_model_is_corrected_and_the_rest_stays(app, correct):
    echo = Echo(app, Trip)
    yen, change = Money(amount=5, currency="JPY"), Change(phone="555")
    async with app:
        command = await echo.refused(
            Trip(at=NINE, Price=yen, charge={"cents": 1000}, change=change)
        )
        echo.refusing = True
        await correct(command, value={"Price": {"amount": 500}})
        await app.wait(command)
        echo.refusing = False
        await correct(command, value={"charge": {"memo": "again"}})
        trip = await echo.after(command)
    assert trip.price == Money(amount=500, currency="JPY") and trip.at.tzinfo is NINE.tzinfo
    assert (trip.charge.cents, trip.charge.memo) == (1030, "again")
    assert trip.change.model_fields_set == {"phone"}


async def test_a_corrected_value_is_validated_once_and_the_others_not_again(app, correct):
    seen = []

    @app.action
    async def pay(ctx, first: WithFee, second: WithFee) -> None:
        if second < 100:
            raise semel.Refused("too little")
        seen.append((first, second))

    async with app:
        command = await app.wait((await pay.once("k").submit(1000, 1)).id)
        await correct(command.id, second=2000)
        await pay.once("k").run(1000, 2000)
    assert seen == [(1030, 2030)]


async def test_another_member_of_a_union_takes_nothing_from_the_first(app, correct):
    echo = Echo(app, Card | Bank)
    async with app:
        command = await echo.refused(Card(id="c", limit=9))
        await correct(command, value={"kind": "bank", "id": "b"})
        assert await echo.after(command) == Bank(id="b")


async def test_no_default_takes_the_place_of_a_pruned_argument(app, prune, correct, refusal):
    payout = Payout(app)
    async with app:
        command = await payout.stuck(cents=500, price=Money(amount=500, currency="JPY"))
        await prune()
        assert "give cents, price again" in await refusal(command, account="A-8")
        some = {"account": "A-8", "cents": 500}
        assert "give price.currency again" in await refusal(command, **some, price={"amount": 5})
        await correct(command, **some, price={"amount": 5, "currency": "JPY"})
        seen = await payout.after(command)
    assert (seen["cents"], seen["price"]) == (500, Money(amount=5, currency="JPY"))


async def test_a_correction_of_the_wrong_type_is_refused(app, refusal):
    payout = Payout(app)
    async with app:
        command = await payout.stuck(cents=500)
        for name, value in [
            ("cents", True),
            ("cents", 1.5),
            ("cents", -1),
            ("cents", [1]),
            ("fee", "much"),
            ("due", "someday"),
            ("price", {"amount": True}),
            ("price", {"currency": "JPY"}),
        ]:
            assert name in await refusal(command, account="A-8", **{name: value})
        assert (await app.command(command)).state == "failed"


async def test_the_command_line_reads_text_as_text_where_there_was_none(app, cli):
    payout = Payout(app)
    async with app:
        command = await payout.stuck()
        await cli("retry", command, "--set=account=A-8", "--set=memo=12", "--set=pin=1234")
        seen = await payout.after(command)
    assert (seen["memo"], seen["pin"].get_secret_value()) == ("12", "1234")


async def test_masked_arguments_can_be_sent_back(app, served, prune):
    payout = Payout(app)
    async with served(app) as api:
        command = await payout.stuck(pin="4711", login={"user": "u", "password": "hunter2"})
        shown = (await api.http.get(f"/api/commands/{command}")).json()
        args = shown["args"] | {"account": "A-8"}
        assert (args["pin"], args["login"]["password"]) == (MASK, MASK)
        anew = await api.submit("pay", "another", args)
        assert anew.status_code == 400 and "mask" in anew.text
        answer = await api.control("retry", shown, "1", args=args | {"cents": True})
        assert answer.status_code == 400 and "cents" in answer.text
        assert (await api.control("retry", shown, "2", args=args)).status_code == 200
        seen = await payout.after(command)
    secrets = seen["pin"], seen["login"].password
    assert [secret.get_secret_value() for secret in secrets] == ["4711", "hunter2"]


async def test_a_mask_is_refused_where_its_secret_is_gone_or_may_have_moved(app, prune, refusal):
    echo = Echo(app, list[Login])
    logins = [{"user": user, "password": f"{user}'s"} for user in ("ann", "bob")]
    masked = [login | {"password": MASK} for login in logins]
    async with app:
        command = await echo.refused(logins)
        assert "mask" in await refusal(command, value=masked[1:])
        await prune()
        assert "mask" in await refusal(command, value=masked)


@pytest.mark.parametrize("pruned", [False, True])
async def test_a_secret_set_on_the_command_line_is_masked(app, cli, prune, pruned):
    payout = Payout(app)
    async with app:
        command = await payout.stuck(pin="old" if pruned else None)
        if pruned:
            await prune()
        login = '--set=login={"user":"ann","password":"hunter2"}'
        shown = await cli(
            "retry", command, "--set=account=A-8", "--set=pin=hunter2", login, "--json"
        )
        assert (await payout.after(command))["pin"].get_secret_value() == "hunter2"
    assert shown["args"]["login"] == {"user": "ann", "password": MASK}
    assert "hunter2" not in json.dumps(shown) + await cli("show", command)


async def test_a_result_given_on_the_command_line_is_checked_and_masked(app, cli):
    payout = Payout(app)
    async with app:
        command = await payout.stuck("silent")
        resolve = "resolve", command, "--happened", "--result-json"
        assert "password" in await cli(*resolve, '{"user":"ann"}', status=2)
        shown = await cli(*resolve, '{"user":"ann","password":"hunter2"}', "--json")
        login = await payout.pay.once("k").run("silent")
    assert shown["result"] == {"user": "ann", "password": MASK}
    assert login.password.get_secret_value() == "hunter2"


async def test_a_result_given_on_the_command_line_is_validated_once(app, cli):
    @app.action
    async def pay(ctx) -> Charge:
        raise semel.Unknown("no answer")

    async with app:
        command = await app.wait((await pay.once("k").submit()).id)
        await cli("resolve", command.id, "--happened", "--result-json", '{"cents":1000}')
        assert [(await pay.once("k").run()).cents for _ in range(2)] == [1030, 1030]


async def test_a_ledger_that_knows_no_types_masks_what_may_be_secret(app, cli):
    payout = Payout(app)
    async with app.open(work=False):
        command = (await payout.pay.once("k").submit("A-7", 500)).id
        await app._binding.engine.ledger.transact(
            lambda s: s.tx.run("DELETE FROM semel_signatures")
        )
        assert "whole number" in await cli("retry", command, "--set=cents=true", status=2)
        shown = await cli("retry", command, "--set=cents=5", "--set=pin=hunter2", "--json")
    assert (shown["args"]["cents"], shown["args"]["pin"]) == (5, MASK)
