"""Values that are stored where no annotation tells their type: signals and remembered values.

The first line is plain JSON, as for any value. Unless that says everything, the second line holds
the value written together with its type.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import json
from typing import Any

from pydantic import BaseModel

from semel.core.codec import shape_of
from semel.core.errors import InvalidInput
from semel.core.explaining import Unkeepable, explain
from semel.core.payload import Payload, digest, joined, plain, scrubbed, split
from semel.core.values import literals
from semel.core.values.literals import Classes
from semel.core.values.parts import is_json, same
from semel.core.values.repeats import Compared, exceptions
from semel.core.values.shape import Shape

_LITERAL = "literal"
# A class that is defined inside a function is found only among the subclasses of these.
_ANYWHERE = Classes([BaseModel, enum.Enum])
_IN_MODULES = Classes(())


@functools.lru_cache(maxsize=256)
def _cached_shape(hint: Any, spelling: str) -> Shape:
    return shape_of(hint, "its value")


def shape_for(hint: Any) -> Shape:
    try:
        # `int | str` equals `str | int`, yet they validate differently.
        return _cached_shape(hint, repr(hint))
    except TypeError:  # it cannot be hashed
        return shape_of(hint, "its value")


def stored(value: Any, what: str, *, for_receiver: bool = False) -> Payload:
    """A receiver names the type that it expects, so its classes need not be found from here."""
    try:
        text, secrets = shape_for(Any).dump(value, fallback=lambda _: None)
        if is_json(value) and same(json.loads(text), value):
            return Payload(text)
        written = literals.write(value)
        if not (for_receiver or same(_rebuilt(written, _IN_MODULES), value)):
            raise Unkeepable(f"this {type(value).__name__} would not come back from JSON unchanged")
    except InvalidInput as error:
        raise InvalidInput(f"{what}: {error}") from None
    except Exception as error:  # a serializer may raise anything
        raise InvalidInput(f"{what}: {explain(error)}") from None
    return Payload(joined(text, {_LITERAL: written}, what), secrets)


def _rebuilt(written: Any, classes: Classes) -> Any:
    try:
        return literals.read(written, classes)
    except Unkeepable:
        return literals.read(written, _ANYWHERE)


def loaded(payload: Payload, shape: Shape | None = None) -> Any:
    """Raises `ValueError` if the program no longer has its type."""
    text, rest = split(payload.text)
    if _LITERAL in rest:
        return _rebuilt(rest[_LITERAL], shape.classes if shape else _IN_MODULES)
    return shape.load(payload.text) if shape else json.loads(text)


def validated(signal: Payload, shape: Shape) -> Payload:
    """A signal as a value of the receiver's type. This is the one time that it is validated."""
    try:
        with shape.refusing():
            value = _of_the_type(signal, shape)
        with contextlib.suppress(ValueError, InvalidInput):
            return shape.store(value)[0]
        kept = stored(value, shape.what, for_receiver=True)  # the annotation leaves a part open
        with shape.refusing():
            loaded(kept, shape)
        return kept
    except InvalidInput as error:
        raise InvalidInput(scrubbed(str(error), signal.text, signal.secrets)) from None


def _of_the_type(signal: Payload, shape: Shape) -> Any:
    text, rest = split(signal.text)
    if _LITERAL in rest:
        with contextlib.suppress(ValueError):  # the sender may have had a class of its own
            value = _rebuilt(rest[_LITERAL], shape.classes)
            return value if shape.fits(value) else shape.validate(value)
    return shape.validate_json(text, json.loads(text))


def digests(value: Any, payload: Payload) -> str:
    """What a repeat of a signal is compared on."""
    return json.dumps([digest(plain(payload.text)), *_compared(value).digests()])


def is_repeat(value: Any, payload: Payload, earlier_digests: str) -> bool:
    as_json, *as_value = json.loads(earlier_digests)
    return as_json == digest(plain(payload.text)) or _compared(value).matches_digests(*as_value)


def _compared(value: Any) -> Compared:
    return Compared(value, list(exceptions(value, None)))
