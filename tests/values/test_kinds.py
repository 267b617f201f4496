"""Each of pydantic's ways to declare a type, one by one."""

import collections
import dataclasses
import enum
import functools
import ipaddress
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, TypeVar

import pydantic
import pytest
from pydantic import BaseModel, Field, RootModel, SecretBytes, SecretStr
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

import semel
from semel.core.codec import Codec
from semel.core.payload import masked
from tests.values.support import NINE, Change, Charge, WithFee
from tests.values.test_generated import Size, portrait

T = TypeVar("T")


class Tree(BaseModel):
    charge: Charge
    children: list["Tree"] = []


class Box(BaseModel, Generic[T]):
    item: T


class Fees(RootModel[list[WithFee]]): ...


class Strict(BaseModel, strict=True, frozen=True, alias_generator=to_camel):
    paid_at: datetime
    size: Size
    pair: tuple[WithFee, Decimal]


class Derived(BaseModel, use_enum_values=True, validate_assignment=True, extra="forbid"):
    size: Size
    cents: WithFee
    _label: str = ""

    def model_post_init(self, context):
        self._label += f"{self.cents} cents"

    @pydantic.computed_field
    @functools.cached_property
    def double(self) -> int:
        return 2 * self.cents


class OwnInit(BaseModel, revalidate_instances="always"):
    cents: WithFee

    def __init__(self, cents):
        super().__init__(cents=cents * 2)


class Flat(BaseModel):
    amount: int
    currency: str

    @pydantic.model_serializer
    def as_text(self):
        return f"{self.amount} {self.currency}"


class Keys(BaseModel):
    key: SecretBytes
    token: SecretStr

    @pydantic.field_serializer("token")
    def reveal(self, token):
        return token.get_secret_value()


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Rights(enum.IntFlag):
    READ = 1
    WRITE = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    at: datetime


@pydantic.dataclasses.dataclass
class Checked:
    cents: WithFee


class Iban:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text

    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return core_schema.no_info_plain_validator_function(
            lambda given: given if isinstance(given, cls) else cls(given),
            serialization=core_schema.to_string_ser_schema(),
        )


class Transfer(BaseModel):
    to: Iban
    cents: WithFee


KINDS = [
    (Tree, Tree(charge={"cents": 1}, children=[{"charge": {"cents": 2}}])),
    (Box[Charge], Box[Charge](item={"cents": 1})),
    (Box[datetime], Box[datetime](item=NINE)),
    (Fees, Fees([1])),
    (Strict, Strict(paidAt=NINE, size=Size.BIG, pair=(1, Decimal("1.0")))),
    (Derived, Derived(size=Size.BIG, cents=1)),
    (OwnInit, OwnInit(1)),
    (Flat, Flat(amount=5, currency="JPY")),
    (Keys, Keys(key=b"hunter2", token="hunter2")),
    (Annotated[Cat | Dog, Field(discriminator="kind")], Dog()),
    (pydantic.SerializeAsAny[Change], Change(phone="555")),
    (Rights, Rights.READ | Rights.WRITE),
    (Slotted, Slotted(NINE)),
    (Checked, Checked(1)),
    (Transfer, Transfer(to="ES91", cents=1)),
    (Iterable[int], [1, 2]),
    (Mapping[str, datetime], {"a": NINE}),
    (collections.OrderedDict[str, int], collections.OrderedDict(b=1, a=2)),
    (collections.defaultdict[str, list[int]], collections.defaultdict(list, a=[1])),
    (datetime, NINE.replace(tzinfo=timezone(timedelta(hours=1), "CET"))),
    (datetime, NINE.replace(day=29, hour=2, minute=30)),  # the clocks skip this hour
    (datetime, NINE.replace(year=1890)),  # an offset with seconds
    (datetime, pydantic.TypeAdapter(datetime).validate_python("2026-03-25T09:00+05:30")),
    (ipaddress.IPv4Address, ipaddress.IPv4Address("192.0.2.1")),
    (re.Pattern, re.compile("a+")),
    (pydantic.JsonValue, {"a": [1, True]}),
    (semel.Seconds, 1.5),
    (Box[Any], Box[Any](item={"a": [1.0]})),
]


def codec_for(hint):
    def handler(ctx, value: hint) -> hint: ...

    return Codec("act", handler)


@pytest.mark.parametrize(("hint", "value"), KINDS, ids=[type(v).__name__ for _, v in KINDS])
def test_it_comes_back_the_same(hint, value):
    codec, wanted = codec_for(hint), portrait(value)
    payload, handed = codec.encode_args({"value": value})
    loaded = codec.arguments.load(payload.text)
    result = codec.result.load(codec.encode_result(value).text)
    gots = value, handed["value"], loaded["value"], result
    assert [portrait(got) for got in gots] == [wanted] * 4
    assert "hunter2" not in str(masked(payload.text, payload.secrets))
    if hint is not Flat:  # its serializer writes what its validator does not take
        codec.arguments.outline.validator.validate_json(payload.text.partition("\n")[0])


def test_a_dataclass_that_breaks_its_own_annotation_is_refused():
    with pytest.raises(semel.InvalidInput, match=r"value\.at"):
        codec_for(Slotted).encode_args({"value": Slotted("soon")})
