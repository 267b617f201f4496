import enum
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, SecretBytes, SecretStr
from typing_extensions import TypedDict

import semel
from semel.core.codec import Codec, shape_of
from semel.core.intake import Draft, new_record
from semel.core.limits import cut_reason
from semel.core.payload import masked, plain, scrubbed
from semel.core.terms import Terms

MIB = 1024 * 1024


class Colour(enum.Enum):
    RED = "red"


class Invoice(BaseModel):
    total: Decimal
    due: date = Field(alias="dueOn")
    tags: set[str] = set()


class Login(BaseModel):
    user: str
    password: SecretStr


@dataclass
class Parcel:
    label: bytes
    size: tuple[int, int]


class Scan(TypedDict):
    page: bytes


def codec_for(hint):
    def handler(ctx, value: hint) -> hint: ...

    return Codec("act", handler)


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


ROUND_TRIPS = [
    (Decimal, Decimal("12345678901234567890.10")),
    (int, 2**80),
    (float, float("inf")),
    (str, "nul \0, snow ☃ and **********"),
    (bytes, bytes(range(256))),
    (datetime, datetime(2026, 4, 1, 12, 0, 0, 123456, UTC)),
    (timedelta, timedelta(days=1, microseconds=1)),
    (UUID, UUID(int=7)),
    (Colour, Colour.RED),
    (frozenset[int], frozenset({3, 1, 2})),
    (dict[int, Decimal], {1: Decimal("0.1")}),
    (Invoice, Invoice(total=Decimal("9.90"), dueOn=date(2026, 4, 1), tags={"b", "a"})),
    (Parcel, Parcel(b"\xff\x00", (1, 2))),
    (Scan, {"page": b"\xff\x00"}),
    (list[Parcel], [Parcel(b"\xff\x00", (1, 2))]),
    (Login, Login(user="u", password="hunter2")),
    (SecretStr, SecretStr("hunter2")),
    (SecretBytes, SecretBytes(b"hunter2")),
    (int | None, None),
    (Any, {"a": [1, 2.5, None, True]}),
]


@pytest.mark.parametrize(("hint", "value"), ROUND_TRIPS, ids=[str(h) for h, _ in ROUND_TRIPS])
def test_arguments_and_results_come_back_equal_and_typed(hint, value):
    codec = codec_for(hint)
    argument = codec.arguments.load(codec.encode_args({"value": value})[0].text)["value"]
    result = codec.result.load(codec.encode_result(value).text)
    assert argument == result == value
    assert type(argument) is type(result) is type(value)


@pytest.mark.parametrize(
    "value",
    [(1, 2), Decimal(1), {1: 2}, b"x", object(), "\ud800", float("nan")],
    ids=lambda value: type(value).__name__,
)
def test_an_untyped_argument_that_json_would_change_is_refused(value):
    with pytest.raises(semel.InvalidInput, match="arguments of act"):
        codec_for(Any).encode_args({"value": value})


def test_secrets_are_stored_whole_and_shown_masked():
    payload, _ = codec_for(list[Login]).encode_args({"value": [Login(user="u", password="pw")]})
    assert plain(payload.text) == {"value": [{"user": "u", "password": "pw"}]}
    shown = masked(payload.text, payload.secrets)
    assert shown == {"value": [{"user": "u", "password": "**********"}]}


def test_a_complaint_names_the_place_and_not_the_value():
    with pytest.raises(semel.InvalidInput, match=r"value\.user: Field required") as caught:
        codec_for(Login).encode_args({"value": {"password": "hunter2"}})
    assert "hunter2" not in str(caught.value)


def test_sets_are_stored_in_order():
    payload, _ = codec_for(set[str]).encode_args({"value": set("hgfedcba")})
    assert plain(payload.text) == {"value": list("abcdefgh")}


def test_a_repeat_is_compared_by_value_on_what_either_call_passed():
    def old(ctx, amount: Decimal, meta: dict[str, int], memo: str = "old"): ...
    def new(ctx, meta: dict[str, int], amount: Decimal, memo: str = "new", rush: bool = False): ...

    first, _ = Codec("pay", old).encode_args({"amount": "1.0", "meta": {"a": 1, "b": 2}})
    assert plain(first.text)["memo"] == "old"
    record, codec = new_record(Draft("id", "a", "pay", "k", first, Terms()), 0.0), Codec("pay", new)

    def differing(**changes):
        repeat = {"meta": {"b": 2, "a": 1}, "amount": "1.00", **changes}
        return codec.differing(record, codec.encode_args(repeat)[0])

    assert differing() == differing(memo="old") == differing(rush=False) == []
    assert differing(amount=2, memo="new", rush=True) == ["amount", "memo", "rush"]


def test_a_payload_may_be_one_mebibyte():
    codec, room = codec_for(str), MIB - len('{"value":""}')
    assert len(codec.encode_args({"value": "x" * room})[0].text) == MIB
    assert len(codec.encode_result("x" * (MIB - 2)).text) == MIB
    with pytest.raises(semel.InvalidInput, match="over the limit of 1,048,576"):
        codec.encode_args({"value": "x" * (room + 1)})
    with pytest.raises(semel.InvalidInput, match="over the limit of 1,048,576"):
        codec.encode_result("é" * (MIB // 2))


def test_a_payload_may_nest_64_deep():
    codec = codec_for(Any)
    assert codec.encode_result(nested(64)).text.count("[") == 64
    assert codec.encode_args({"value": nested(63)})[1] == {"value": nested(63)}
    assert codec.encode_result(["[" * 200, *[[]] * 200]).text.count("[") == 401
    with pytest.raises(semel.InvalidInput, match="limit of 64"):
        codec.encode_result(nested(65))
    with pytest.raises(semel.InvalidInput, match="limit of 64"):
        codec.encode_args({"value": nested(64)})
    cycle = []
    cycle.append(cycle)
    for hopeless in (nested(500), cycle):
        with pytest.raises(semel.InvalidInput):
            codec.encode_args({"value": hopeless})


def test_reasons_are_cut_at_4000_characters():
    assert cut_reason("x" * 4_000) == "x" * 4_000
    assert cut_reason("x" * 4_001) == "x" * 3_999 + "…"
    assert len(cut_reason("\0" * 4_000)) == 4_000


@pytest.mark.parametrize("secret", [SecretStr("hun'ter\n2"), SecretBytes(b"hunter\xff2")])
def test_a_quoted_secret_is_scrubbed(secret):
    payload, _ = codec_for(type(secret)).encode_args({"value": secret})
    message = scrubbed(f"rejected {secret.get_secret_value()!r}", payload.text, payload.secrets)
    assert "**********" in message and "hun" not in message


@pytest.mark.parametrize("annotation", [int, str, Any])
@pytest.mark.parametrize(
    "value", [7, "7", "é", True, None, 10**5000, "\ud800", "x" * 5000], ids=range(8)
)
def test_a_scalar_result_is_stored_or_refused_as_any_other_value_is(annotation, value):
    def outcome(encode):
        try:
            return encode(value)
        except semel.InvalidInput as error:
            return str(error)

    shape = shape_of(annotation, "result")
    assert outcome(shape.accept_returned) == outcome(lambda value: shape.accept(value, True)[0])
