"""A handler gets what the caller passed, and a caller gets what the handler returned."""

import enum
import functools
import hashlib
import json
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, PrivateAttr

import semel
from tests.support.waiting import eventually
from tests.values import postponed
from tests.values.support import NINE, Change, Charge, Echo, Euros, Money, Order, WithFee


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Puppy(Dog):
    weeks: int


class Level(enum.IntEnum):
    LOW = 1


async def every_way(echo, value):
    """As the handler got it, at once and from the queue, and as callers and readers get it."""
    async with echo.app.open(work=False):
        queued = await echo.action.once("queued").submit(value)
    async with echo.app:
        answers = [await echo.run(value), await echo.run(value)]
        command = await echo.app.wait(queued.id)
    assert len(echo.seen) == 2
    return [*echo.seen, *answers, command.args["value"], command.result]


async def test_unset_fields_stay_unset(app):
    for got in await every_way(Echo(app, list[Change]), [Change(phone="555"), Change(iban=None)]):
        assert [c.model_dump(exclude_unset=True) for c in got] == [{"phone": "555"}, {"iban": None}]


@pytest.mark.parametrize("given", [Euros(amount=5000), {"amount": 5000}], ids=["model", "dict"])
async def test_a_validator_that_converts_runs_once(app, given):
    assert {got.amount for got in await every_way(Echo(app, Euros), given)} == {50}


async def test_a_fee_is_added_once_and_the_callers_object_is_left_alone(app):
    class Basket(BaseModel):
        charges: list[Charge]

    mine = Charge(cents=1000)
    gots = await every_way(Echo(app, Basket), {"charges": [mine, {"cents": 1000}]})
    assert {charge.cents for got in gots for charge in got.charges} == {1030} == {mine.cents}


async def test_a_parameters_validator_runs_once_and_not_on_the_result(app):
    assert set(await every_way(Echo(app, WithFee), 1000)) == {1030}


async def test_a_value_that_its_validator_would_refuse_by_now_still_replays(app):
    fresh = {"A-1"}

    def unused(code):
        fresh.remove(code)
        return code

    class Voucher(BaseModel):
        code: Annotated[str, AfterValidator(unused)]

    assert {got.code for got in await every_way(Echo(app, Voucher), Voucher(code="A-1"))} == {"A-1"}


async def test_a_time_keeps_its_zone(app):
    for got in await every_way(Echo(app, dict[str, datetime]), {"at": NINE}):
        assert (got["at"] + timedelta(days=7)).astimezone(UTC).hour == 7


@pytest.mark.parametrize(
    "pet", [Dog(name="Rex"), Puppy(name="Rex", weeks=9)], ids=["twin", "child"]
)
async def test_a_model_keeps_its_class(app, pet):
    assert await every_way(Echo(app, Cat | Dog), pet) == [pet] * 6


async def test_a_check_a_hook_and_a_person_convert_nothing_again(app):
    seen = []

    @app.action
    async def pay(ctx, charge: Charge) -> Charge:
        raise semel.Unknown("no answer")

    @pay.check
    async def find(ctx, charge):
        return semel.Happened(charge) if ctx.key == "found" else None

    @pay.on("succeeded")
    async def tell(ctx, command):
        seen.extend([command.args["charge"].cents, command.result.cents])

    async with app:
        assert (await pay.once("found").run({"cents": 1000})).cents == 1030
        with pytest.raises(semel.InDoubt) as doubt:
            await pay.once("lost").run({"cents": 1000})
        await app.resolve(doubt.value.command.id, semel.Happened({"cents": 1000}))
        assert (await pay.once("lost").run({"cents": 1000})).cents == 1030
        await eventually(lambda: len(seen) == 4)
    assert seen == [1030] * 4


async def test_an_argument_that_cannot_be_kept_is_refused_by_name(app):
    class Moody(tzinfo):
        def utcoffset(self, moment):
            return moment and timedelta(hours=moment.month)

    echo = Echo(app, list[datetime])
    async with app:
        with pytest.raises(semel.InvalidInput, match=r"value\.0: its time zone is a Moody"):
            await echo.run([NINE.replace(tzinfo=Moody())])
        assert not echo.seen and not await app.list()


async def test_a_result_that_cannot_be_kept_succeeds_and_keeps_what_it_can(app):
    class Receipt(BaseModel):
        id: str
        _lock: Any = PrivateAttr(None)

    @app.action
    async def pay(ctx) -> Receipt:
        receipt = Receipt(id="r-17")
        receipt._lock = threading.Lock()
        return receipt

    async with app:
        for _ in range(2):
            with pytest.raises(semel.ResultUnavailable, match=r"could not be stored.*_lock"):
                await pay.once("k").run()
        command = await app.get("pay", "k")
    assert (command.state, command.result, len(command.attempts)) == (
        "succeeded",
        {"id": "r-17"},
        1,
    )
    assert "_lock" in command.reason


async def test_loose_annotations_give_a_result_as_json(app):
    @app.action
    async def loose(ctx) -> tuple[Any, dict, str | bytes, datetime]:
        return Decimal("1.50"), {1: (NINE.date(),)}, b"hi", NINE

    async with app:
        *rest, at = await loose.once("k").run()
    assert rest == ["1.50", {"1": ["2026-03-25"]}, "aGk="] and at.tzinfo is NINE.tzinfo


async def test_partials_and_callable_objects_with_postponed_annotations(app):
    bank = []
    handlers = functools.partial(postponed.pay, bank), postponed.Payer(bank)
    handlers += (functools.partial(postponed.Payer(bank)),)
    actions = [app.action(name=f"pay{n}")(handler) for n, handler in enumerate(handlers)]
    async with app:
        assert [await action.once("k").run("1.50") for action in actions] == [Decimal("1.50")] * 3
    assert bank == [Decimal("1.50")] * 3


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (int, True),
        (float | None, False),
        (Money, {"amount": True}),
        (list[int], [2, True]),
        (set[int], [True]),
        (dict[str, WithFee], {"a": True}),
        (Level, True),
        (int | str, True),
        (timedelta, True),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_boolean_is_never_a_number(app, hint, given):
    echo = Echo(app, hint)
    async with app:
        with pytest.raises(semel.InvalidInput, match="value"):
            await echo.run(given)
    assert not echo.seen


# Repeats, which pruning must not answer differently.


@dataclass
class Parcel:
    to: str
    id: UUID = field(default_factory=uuid4)


class Card(BaseModel):
    kind: Literal["card"] = "card"
    id: str


class Bank(BaseModel):
    kind: Literal["bank"] = "bank"
    id: str


def tagged():
    order = Order(item="lamp")
    order.tags.append("gift")
    return order


REPEATS = {
    "a made-up default": (Order, Order(item="lamp"), Order(item="lamp"), True),
    "at any depth": (dict[str, list[Order]], *({"a": [{"item": "lamp"}] * 40},) * 2, True),
    "a default spelt out": (Order, Order(item="lamp"), Order(item="lamp", rush=False), True),
    "a default left out": (Order, Order(item="lamp", rush=False), Order(item="lamp"), True),
    "a dataclass's default": (Parcel, {"to": "Ann"}, {"to": "Ann"}, True),
    "another spelling": (Decimal, "1.0", "1.00", True),
    "another zone": (datetime, NINE, NINE.astimezone(UTC), True),
    "set by the first": (Order, Order(item="lamp", id=uuid4()), Order(item="lamp"), False),
    "set by the second": (Order, Order(item="lamp"), Order(item="lamp", rush=True), False),
    "changed in place": (Order, Order(item="lamp"), tagged(), False),
    "true for 1": (Any, 1, True, False),
    "1.0 for 1": (dict, {"a": [1]}, {"a": [1.0]}, False),
    "true for 1 in a union": (int | bool, 1, True, False),
    "another class": (Cat | Dog, Cat(name="Rex"), Dog(name="Rex"), False),
    "another class first": (Cat | Dog, Dog(name="Rex"), Cat(name="Rex"), False),
    "an unset tag": (Card | Bank, Card(id="1"), Bank(id="1"), False),
    "the hour that repeats": (
        datetime,
        NINE.replace(month=10, day=25, hour=2),
        NINE.replace(month=10, day=25, hour=2, fold=1),
        False,
    ),
}


async def test_a_repeat_is_compared_on_what_either_caller_set(app, prune):
    echoes = {name: Echo(app, case[0], name) for name, case in REPEATS.items()}

    async def replays(name):
        try:
            return (await echoes[name].action.once("k").submit(REPEATS[name][2])).replayed
        except semel.KeyConflict as conflict:
            assert conflict.arguments == ("value",)
            return False

    async with app:
        for name, echo in echoes.items():
            await echo.run(REPEATS[name][1])
        before = {name: await replays(name) for name in REPEATS}
        await prune()
        after = {name: await replays(name) for name in REPEATS}
    assert before == after == {name: case[3] for name, case in REPEATS.items()}
    assert all(len(echo.seen) == 1 for echo in echoes.values())


async def test_a_workflow_whose_step_makes_up_a_default_goes_on(app):
    charge, shipped = Echo(app, Order), []

    @app.action
    async def ship(ctx, order: UUID) -> None:
        shipped.append(order)

    @app.workflow(backoff=0.01)
    async def checkout(ctx) -> None:
        order = await charge.run(Order(item="lamp"), ctx.child_key("charge"))
        if ctx.attempt == 1:
            raise semel.Retry("once more")
        await ship.once(ctx.child_key("ship")).run(order.id)

    async with app:
        await checkout.once("k").run()
    assert shipped == [order.id for order in charge.seen] and len(shipped) == 1


async def test_a_deploy_that_renames_a_model_and_adds_a_field_changes_nothing_stored(url):
    class Bill(Charge):
        note: str = "new"
        id: UUID = Field(default_factory=uuid4)

    old, new = Echo(semel.App("shop", url=url), Charge), Echo(semel.App("shop", url=url), Bill)
    async with old.app.open(work=False):
        await old.action.once("k").submit({"cents": 1000})
    async with new.app:
        command = await new.app.wait((await new.app.get("echo", "k")).id)
    (bill,) = new.seen
    assert (type(bill), bill.cents, bill.note, bill.model_fields_set) == (
        Bill,
        1030,
        "new",
        {"cents"},
    )
    assert command.result == bill


FORMAT_4 = {
    "order": (
        Order,
        Order(item="lamp", id=UUID(int=7)),
        '{"item":"lamp","id":"00000000-0000-0000-0000-000000000007","tags":[],"rush":false}',
    ),
    "change": (Change, Change(phone="555"), '{"phone":"555","iban":null}'),
    "time": (datetime, NINE, '"2026-03-25T09:00:00+01:00"'),
    "enum": (Any, Level.LOW, "1"),
    "decimal": (Decimal, Decimal("1.50"), '"1.50"'),
}


async def sql(app, statement, *values):
    await app._binding.engine.ledger.transact(lambda session: session.tx.run(statement, *values))


async def rewrite(app, action, args, result):
    statement = "UPDATE semel_commands SET args = ?, result = ? WHERE action = ?"
    await sql(app, statement, args, result, action)


async def test_what_format_4_stored_reads_and_replays_pruned_or_not(app, prune):
    echoes = {name: Echo(app, case[0], name) for name, case in FORMAT_4.items()}

    @app.action
    async def price(ctx) -> Euros:
        return Euros(amount=5000)

    async with app:
        for name, (_, value, text) in FORMAT_4.items():
            await echoes[name].run(value)
            await rewrite(app, name, f'{{"value":{text}}}', text)
            assert await echoes[name].run(value) == value
        await price.once("k").run()
        await rewrite(app, "price", "{}", '{"amount":50.0}')
        assert (await price.once("k").run()).amount == 50
        await prune()
        for name, (_, value, text) in FORMAT_4.items():
            digest = hashlib.sha256(json.dumps(json.loads(text), sort_keys=True).encode())
            facts = json.dumps({"digests": {"value": digest.hexdigest()[:32]}})
            await sql(app, "UPDATE semel_commands SET facts_text = ? WHERE action = ?", facts, name)
            with pytest.raises(semel.ResultUnavailable):
                await echoes[name].run(value)
        with pytest.raises(semel.KeyConflict):
            await echoes["change"].run(Change(phone="556"))
    assert all(len(echo.seen) == 1 for echo in echoes.values())
