"""Over generated annotations and values: what goes in comes out, or is refused aloud."""

import collections
import copy
import dataclasses
import enum
import itertools
import random
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainSerializer, SecretStr
from typing_extensions import TypedDict

import semel
from tests.values.support import Echo

SEEDS = 60
ZONES = [None, UTC, timezone(timedelta(hours=-3)), ZoneInfo("Europe/Madrid"), ZoneInfo("UTC")]


class Colour(enum.Enum):
    RED = "red"
    ONE = 1


class Size(enum.StrEnum):
    BIG = "big"


class Point(NamedTuple):
    x: int
    at: Decimal


def portrait(value):
    """All that a program can see of a value. It shares no code with what it judges."""
    if isinstance(value, BaseModel):
        inside = [dict(value), sorted(value.model_fields_set), value.__pydantic_private__]
    elif dataclasses.is_dataclass(value):
        inside = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, dict):
        inside = [list(pair) for pair in value.items()]
    elif isinstance(value, set | frozenset):
        return type(value), sorted(repr(portrait(item)) for item in value)
    elif isinstance(value, list | tuple | collections.deque):
        inside = value
    elif hasattr(value, "get_secret_value"):
        inside = [value.get_secret_value()]
    else:
        return type(value), repr(value)
    return type(value), [portrait(part) for part in inside]


class Generator:
    """Each method returns an annotation, and a function that makes a value of it."""

    def __init__(self, seed):
        self.random, self.names = random.Random(seed), itertools.count()

    def among(self, hint, *values):
        return hint, lambda: self.random.choice(values)

    def key(self):
        moments = [datetime(2026, 10, 25, 2, 30, fold=f, tzinfo=z) for z in ZONES for f in (0, 1)]
        return self.random.choice(
            [
                self.among(int, 0, 1, -7, 2**70),
                self.among(str, "", "1", "ñ\n", "NaN", "2026-01-01"),
                self.among(Decimal, Decimal("1.50"), Decimal("1E+3"), Decimal("-0")),
                self.among(datetime, *moments),
                self.among(date, date(2026, 2, 28)),
                self.among(UUID, UUID(int=7)),
                self.among(Size, Size.BIG),
                self.among(Path, Path("a/b")),
            ]
        )

    def leaf(self):
        return self.random.choice(
            [
                *(self.key() for _ in range(8)),
                self.among(bool, True, False),
                self.among(float, 0.1, -0.0, 1e300, 2.0, float("inf"), float("nan")),
                self.among(bytes, b"", b"hi", b"\xff\x00"),
                self.among(time, time(9), time(9, 0, 0, 1, UTC), time(9, tzinfo=ZONES[3])),
                self.among(timedelta, timedelta(days=-400, microseconds=1)),
                self.among(Colour, *Colour),
                self.among(Literal["a", 2], "a", 2),
                self.among(SecretStr, SecretStr("hunter2"), SecretStr("")),
                self.among(pydantic.Secret[int], pydantic.Secret[int](4711)),
                self.among(pydantic.HttpUrl, pydantic.HttpUrl("https://example.com/a")),
                self.among(Point, Point(1, Decimal("2.0"))),
                self.among(Any, None, True, 1, 1.0, "a", [1, {"b": None}]),
                self.among(int | float | bool, 1, 1.0, True),
                self.among(str | date | Size, "2026-01-01", date(2026, 1, 1), Size.BIG, "big"),
            ]
        )

    def any(self, depth):
        if depth == 0 or self.random.random() < 0.15:
            return self.leaf()
        kinds = [self.model] * 4 + [self.dataclass, self.typed_dict, self.union, self.container]
        return self.random.choice([*kinds, self.container])(depth - 1)

    def some(self, make):
        return [make() for _ in range(self.random.randrange(3))]

    def container(self, depth):
        (hint, make), (key, make_key) = self.any(depth), self.key()
        return self.random.choice(
            [
                (list[hint], lambda: self.some(make)),
                (tuple[hint, ...], lambda: tuple(self.some(make))),
                (tuple[key, hint], lambda: (make_key(), make())),
                (Sequence[hint], lambda: self.random.choice([list, tuple])(self.some(make))),
                (collections.deque[hint], lambda: collections.deque(self.some(make))),
                (dict[key, hint], lambda: {make_key(): item for item in self.some(make)}),
                (frozenset[key], lambda: frozenset(self.some(make_key))),
                (hint | None, lambda: self.random.choice([make(), None])),
            ]
        )

    def union(self, depth):
        (one, make_one), (other, make_other) = self.model(depth), self.model(depth)
        return one | other, lambda: self.random.choice([make_one, make_other])()

    def converted(self):
        """A field whose validator must not run twice."""
        return self.random.choice(
            [
                self.among(Annotated[int, AfterValidator(lambda n: n + 30)], 1000),
                self.among(
                    Annotated[int, Field(ge=10), AfterValidator(lambda n: n / 100)], 50, 500
                ),
                self.among(Annotated[str, BeforeValidator(lambda text: f"<{text}>")], "a"),
                self.among(Annotated[str, PlainSerializer(lambda text: text[-2:])], "4242 1234"),
                self.among(Annotated[str, AfterValidator(lambda text: Decimal(text) * 2)], "1.5"),
                self.among(pydantic.Base64Bytes, b"aGk="),
                self.among(pydantic.Json[list[int]], "[1]"),
            ]
        )

    def model(self, depth):
        chance, fields, makers = self.random.random, {}, {}
        for name in "abc"[: self.random.randint(1, 3)]:
            hint, make = self.converted() if chance() < 0.25 else self.any(depth)
            options = self.random.choice(
                [{}, {}, {"default": None}, {"default_factory": make}, {"exclude": True}]
            )
            alias = self.random.choice([None, None, "alias", "serialization_alias"])
            fields[name] = hint, Field(**options, **({alias: name.upper()} if alias else {}))
            optional = not fields[name][1].is_required()
            makers[name.upper() if alias == "alias" else name] = make, optional
        if chance() < 0.3:
            fields["id"] = UUID, Field(default_factory=uuid4)
        is_open, counts = chance() < 0.2, chance() < 0.3

        class Base(BaseModel, extra="allow" if is_open else "forbid", ser_json_bytes="base64"):
            _validated: int = 0

            @pydantic.model_validator(mode="after")
            def count(self):
                self._validated += counts
                return self

        base = Base if is_open or counts else BaseModel
        kind = pydantic.create_model(f"Model{next(self.names)}", __base__=base, **fields)

        def instance():
            given = {
                n: make() for n, (make, skips) in makers.items() if not skips or chance() < 0.5
            }
            return kind(**given, **({"more": [1]} if is_open and chance() < 0.5 else {}))

        return kind, instance

    def dataclass(self, depth):
        hint, make = self.any(depth)

        def add_fee(self):
            self.cents += 30

        kind = dataclasses.make_dataclass(
            f"Data{next(self.names)}",
            [("a", hint), ("cents", int, 0)],
            namespace={"__post_init__": add_fee} if self.random.random() < 0.5 else {},
        )
        return kind, lambda: kind(make(), 1000)

    def typed_dict(self, depth):
        hint, make = self.any(depth)
        kind = TypedDict(f"Table{next(self.names)}", {"a": hint, "b": int}, total=False)  # noqa: UP013
        return kind, lambda: self.random.choice([{"a": make()}, {"a": make(), "b": 1}, {}])


def cases(seeds):
    for seed in seeds:
        hint, make = Generator(seed).any(3)
        yield seed, hint, [make(), make()]


@pytest.mark.filterwarnings("ignore::UserWarning")
async def test_what_goes_in_comes_out_or_is_refused(app, prune):
    echoes = [(Echo(app, hint, f"seed {n}"), values) for n, hint, values in cases(range(SEEDS))]
    kept = []
    async with app:
        for echo, values in echoes:
            for key, value in zip("ab", values, strict=True):
                wanted, seen = portrait(value), len(echo.seen)
                try:
                    first = await echo.run(value, key)
                except semel.InvalidInput as refusal:
                    assert len(echo.seen) == seen and "arguments of" in str(refusal)
                    continue
                replayed = await echo.run(copy.deepcopy(value), key)
                command = await app.get(echo.action, key)
                gots = value, echo.seen[seen], first, replayed, command.args["value"]
                assert [portrait(got) for got in gots] == [wanted] * 5, echo.action
                kept.append((echo, key, value))
        await prune()
        for echo, key, value in kept:
            assert (await echo.action.once(key).submit(value)).replayed
    assert len(kept) > 0.9 * 2 * SEEDS, "refusing is for the rare value"
