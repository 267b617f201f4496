"""A workflow gets the very value that was sent or remembered, in every pass."""

import dataclasses
import enum
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

import semel
from semel.core.values.parts import same
from semel.testing import sandbox
from tests.workflows.support import sandboxed

BERLIN = datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Box:
    sides: tuple[int, int]


class Payment(BaseModel):
    cents: int
    at: datetime | None = None
    card: SecretStr | None = None
    nonce: uuid.UUID = Field(default_factory=uuid.uuid4)

    @field_validator("cents")
    @classmethod
    def _add_the_fee(cls, cents):
        return cents + 1


VALUES = [
    (None, None),
    (Any, {"a": [1, 2.5, None, True, "\0😀"]}),
    (int, 10**30),
    (float, float("inf")),
    (bytes, b"\xff\0"),
    (Decimal, Decimal("1.10")),
    (datetime, BERLIN),
    (dict, {1: {date(2024, 1, 1)}, "t": (timedelta(days=1), uuid.UUID(int=7))}),
    (Colour, Colour.RED),
    (list[Box], [Box((1, 2))]),
    (Payment, Payment(cents=5, at=BERLIN, card=SecretStr("4242"))),
    (Any, Payment(cents=5)),
    (str, "x" * 10_000),
]


async def test_values_come_back_the_same_in_every_pass(app):
    passes = []

    @app.workflow
    async def keep(ctx) -> None:
        received = [await ctx.receive("value", hint) for hint, _ in VALUES]
        passes.append(received)
        passes.append([await ctx.remember("value", lambda v=value: v) for _, value in VALUES])
        await ctx.sleep("again", 0.01)

    async with app:
        for _, value in VALUES:
            await keep.signal("k", "value", value)
        await keep.once("k").run()
    assert len(passes) >= 2
    for got in passes:
        assert [
            value for (_, value), back in zip(VALUES, got, strict=True) if not same(back, value)
        ] == []


@sandboxed
async def test_plain_json_is_validated_once_and_a_secret_is_in_no_reason(app):
    seen = []

    @app.workflow
    async def pay(ctx) -> None:
        seen.append(await ctx.receive("paid", Payment))
        await ctx.sleep("again", 1)

    async with sandbox(app) as clock:
        command = await pay.once("k").submit()
        await pay.signal("k", "paid", {"cents": SecretStr("hunter2")})
        await clock.advance(1)
        assert "passed over" in (reason := (await app.command(command.id)).reason)
        assert "hunter2" not in reason
        await pay.signal("k", "paid", {"cents": "5"})
        await app.wait(command.id)
    assert len(seen) == 2 and seen[0] == seen[1] and seen[0].cents == 6


@sandboxed
async def test_a_repeat_is_compared_on_what_its_sender_set(app):
    @app.workflow
    async def pay(ctx) -> None: ...

    async with app:
        assert await pay.signal("k", "paid", Payment(cents=5), id="1")
        assert not await pay.signal("k", "paid", Payment(cents=5), id="1")  # with another nonce
        with pytest.raises(semel.KeyConflict):
            await pay.signal("k", "paid", Payment(cents=6), id="1")
        with pytest.raises(semel.InvalidInput, match=r"the signal 'paid'.*over the limit"):
            await pay.signal("k", "paid", "x" * 2**21)
        with pytest.raises(semel.InvalidInput, match=r"the signal 'paid'.*object"):
            await pay.signal("k", "paid", [object()])
