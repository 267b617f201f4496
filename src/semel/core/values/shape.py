"""One annotation: validating a value once, storing it, and reading it back as it was."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from types import NoneType
from typing import Any, cast

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaSerializer, from_json, to_jsonable_python

from semel.core.errors import Error, InvalidInput
from semel.core.explaining import Unkeepable, explain
from semel.core.payload import MASK, Payload, checked_text, joined, masked, split, values_at
from semel.core.record import JsonPath
from semel.core.values import outline, patches, schemas
from semel.core.values.literals import Classes
from semel.core.values.parts import is_json, parts, same, with_parts
from semel.core.values.schemas import Schema

CONFIG: ConfigDict = {
    "ser_json_bytes": "base64",
    "val_json_bytes": "base64",
    "ser_json_inf_nan": "strings",
}
NOT_A_NUMBER = "is true or false, not a number"
# JSON says all that there is to say about a valid value of these types.
_FLAT = {"str", "int", "float", "bool", "none", "nullable", "default", "typed-dict-field"}
_PLAIN = _FLAT | {"list", "dict", "bytes", "uuid", "date"}
# Pydantic alone usually reads these back the same, which is quick to check.
_USUAL = _PLAIN | {"literal", "enum", "timedelta", "model", "model-fields", "model-field"}
_SPELT_MANY_WAYS = {"decimal", "datetime"}  # 1.0 is 1.00, and one moment has many zones
# By a schema with no constraints, the types whose values it neither refuses nor changes.
_AS_THEY_ARE: dict[str, set[type]] = {
    "none": {NoneType},
    "bool": {bool},
    "int": {int},
    "str": {str},
}
_AS_THEY_ARE["any"] = {NoneType, bool, int, str}
_SHORT_BYTES = 4_000  # JSON readers refuse a number with many more digits
_MASK = MASK.encode()
# The ways to read stored JSON. Only the last runs the program's validators: it is for types that
# nothing else can build. Whatever those validators change, the patch puts back.
_BARE, _LENIENT, _VALIDATED = range(3)


class Unkept(InvalidInput):
    """A value that would not come back the same."""

    def __init__(self, what: str, path: Sequence[str | int], cause: str) -> None:
        self.path, self.cause = list(path), cause
        super().__init__(": ".join(filter(None, [what, ".".join(map(str, path)), cause])))


class Shape:
    _named = False  # whether its value is a dict of arguments by name

    def __init__(self, hint: Any, config: Any, what: str) -> None:
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(hint, config=config)
        except PydanticUserError as error:
            cause = error.message.split(". ")[0]
            raise InvalidInput(f"{what} cannot be stored as JSON: {cause}") from None
        self.what = what
        self._schema = schema = cast(Schema, self.adapter.core_schema)
        self._config = config and CONFIG
        every = list(schemas.nodes(schema))
        # The outermost node of arguments is only the dict that holds them.
        kinds = {node["type"] for node in (every[1:] if self._named else every)}
        self.outline = outline.of(schema)
        self.runs_code = any(map(schemas.runs_code, every))
        self.classes = Classes(n["cls"] for n in every if n["type"] in (*schemas.CLASSES, "enum"))
        self._has_sets = not kinds.isdisjoint(("set", "frozenset"))
        ordinary = not any("serialization" in n or n.get("serialization_exclude") for n in every)
        # JSON writes a key that is None as text.
        ordinary &= not any(n.get("keys_schema", {}).get("type") == "nullable" for n in every)
        self._is_flat = ordinary and kinds <= _FLAT
        self._is_plain = ordinary and kinds <= _PLAIN
        self.is_untyped = ordinary and kinds <= _PLAIN | {"any"}
        self._is_usual = ordinary and not self.runs_code and kinds <= _USUAL | _SPELT_MANY_WAYS
        self._has_spellings = not kinds.isdisjoint(_SPELT_MANY_WAYS)
        self._as_they_are = _AS_THEY_ARE.get(schema["type"], ()) if len(schema) == 1 else ()
        validator: Any = self.adapter.validator
        if not self.is_untyped:
            validator = schemas.validator(schemas.for_input(schema), self._config)
        self._from_python, self.from_json = validator.validate_python, validator.validate_json
        # Pydantic writes bytes by the outermost configuration, and gives a TypedDict none there.
        self._serializer = SchemaSerializer(cast(Any, schema), cast(Any, CONFIG))
        self._to_json = self._serializer.to_json

    # Input, which is validated once.

    def validate(self, raw: Any) -> Any:
        """Raises pydantic's error, or whatever a validator raises."""
        return self._without_booleans(raw, self._from_python(raw))

    def validate_json(self, text: str | bytes, raw: Any) -> Any:
        """`raw` is the same text, parsed."""
        return self._without_booleans(raw, self.from_json(text))

    def _without_booleans(self, raw: Any, value: Any) -> Any:
        if self.outline.has_numbers:
            if (path := self.outline.boolean_for_number(raw, value)) is not None:
                raise Unkept(self.what, path, NOT_A_NUMBER)
        return value

    @contextlib.contextmanager
    def refusing(self) -> Iterator[None]:
        """Pydantic lets most of a validator's exceptions pass. Here all refuse the input."""
        try:
            yield
        except Error:
            raise
        except Exception as error:
            raise InvalidInput(f"{self.what}: {explain(error)}") from None

    def accept(self, raw: Any, forgiving: bool = False) -> tuple[Payload, Any]:
        """The payload of a caller's value, and the value as it reads back."""
        try:
            value = self._from_python(raw)
            if not self.is_untyped:
                return self.store(self._without_booleans(raw, value), raw, forgiving=forgiving)
            # What follows is the path of nearly every call, so it does no more than it must.
            if self._is_flat and self._named:
                for name, given in raw.items():
                    if type(given) is bool and type(value[name]) is not bool:
                        self._without_booleans(raw, value)
            elif type(raw) is bool or not self._is_flat:
                self._without_booleans(raw, value)
            encoded = self._to_json(value, by_alias=True, round_trip=True, warnings=False)
            text, back = checked_text(encoded, self.what), self.from_json(encoded)
            if self._is_plain or (forgiving and _MASK not in encoded):
                return Payload(text), back
            if not forgiving and back == value and is_json(value):
                return Payload(text), back
            return self.store(value, raw, forgiving=forgiving)
        except Error:
            raise
        except Exception as error:
            raise InvalidInput(f"{self.what}: {explain(error)}") from None

    def accept_returned(self, value: Any) -> Payload:
        """What a handler returns with its annotated type is no input, so no validator alters it."""
        if type(value) in self._as_they_are:
            try:
                if len(encoded := self._to_json(value)) < _SHORT_BYTES:
                    return Payload(encoded.decode())
            except ValueError:
                pass  # the long way says what is wrong with it
        if not (self.runs_code and self.fits(value)):
            return self.accept(value, True)[0]
        with self.refusing():
            return self.store(value, forgiving=True)[0]

    def fits(self, raw: Any) -> bool:
        try:
            return same(self.readers[_BARE].validate_python(raw, strict=True), raw)
        except ValueError:
            return False

    # Storing.

    def dump(self, value: Any, **options: Any) -> tuple[str, list[JsonPath]]:
        """JSON with secrets whole and sets in order, and where the secrets are."""
        options |= {"by_alias": True, "round_trip": True, "warnings": False}
        encoded = self._to_json(value, **options)
        text = checked_text(encoded, self.what)
        if not (self._has_sets or self.outline.has_secrets or _MASK in encoded):
            return text, []
        native = self._serializer.to_python(value, **options)
        # A model reads bytes by its own configuration, which is plain text unless it says so.
        for as_base64 in (True, False):
            secrets: list[JsonPath] = []
            tree = _revealed(native, json.loads(text), [], secrets, as_base64)
            encoded = json.dumps(tree, separators=(",", ":"), ensure_ascii=False).encode()
            if not self._has_secret_bytes or self._reads_secrets(encoded, value):
                break
        return checked_text(encoded, self.what), outermost(
            [*secrets, *self.outline.secrets_in(tree)]
        )

    @cached_property
    def _has_secret_bytes(self) -> bool:
        return self.outline.has_secrets and "'bytes'" in repr(self.outline.root)

    def _reads_secrets(self, encoded: bytes, value: Any) -> bool:
        with contextlib.suppress(ValueError):
            read = self.readers[_LENIENT].validate_json(encoded)
            return _secret_bytes(read) == _secret_bytes(value)
        return True

    def store(self, value: Any, raw: Any = None, *, forgiving: bool = False) -> tuple[Payload, Any]:
        """A valid value. If `forgiving`, a loose annotation may give it back as plain JSON."""
        text, secrets = self.dump(value)
        if self.is_untyped:
            back = self.from_json(text)
            if forgiving or self._is_plain or same(back, value):
                return Payload(text, secrets), back
        elif self._is_usual and not secrets and same(back := self._read_plainly(text), value):
            rest = self._for_repeats(value, raw, {}) if self._has_spellings else {}
            return Payload(joined(text, rest, self.what) if rest else text), back
        ways = self._ways(text, value, forgiving)
        rest, back, reveals = next(ways)
        if reveals and forgiving:
            # A client is sent no more than a viewer may see, and may get there another way.
            with contextlib.suppress(InvalidInput):
                rest["remote"] = next((other for other, _, shows in ways if not shows), None)
            rest.setdefault("remote", None)
        rest |= self._for_repeats(value, raw, rest.get("patch", {}))
        if reveals and self._named and (hidden := list(_secrets(value))):
            rest["secrets"] = to_jsonable_python(hidden, bytes_mode="base64", fallback=str)
        return Payload(joined(text, rest, self.what), secrets), back

    def _read_plainly(self, text: str) -> Any:
        try:
            return self.from_json(text)
        except ValueError:  # a field was given a value of another type after it was validated
            return NotImplemented

    def _ways(self, text: str, value: Any, forgiving: bool) -> Iterator[tuple[Schema, Any, bool]]:
        def forgives(path: patches.Path, read: Any, given: Any) -> bool:
            if not (is_json(read) and self.outline.is_loose(path)):
                return False
            if forgiving or read == given:
                return forgiving
            raise Unkeepable("would not come back from JSON unchanged; give it an exact type")

        fault: InvalidInput | None = None
        for way, reader in enumerate(self.readers):
            difference = patches.Difference(self.classes, forgives)
            try:
                read = reader.validate_json(text)
                patch = difference.between(read, value)
            except Unkeepable as error:
                fault = Unkept(self.what, [name for _, name in difference.path], str(error))
            except Exception as error:  # a validator may raise anything
                fault = fault or InvalidInput(f"{self.what}: {explain(error)}")
            else:
                rest = {name: held for name, held in (("way", way), ("patch", patch)) if held}
                yield rest, patches.applied(read, patch, self.classes), difference.reveals
        if fault is not None:
            raise fault

    def _for_repeats(self, values: Any, raw: Any, patch: patches.Patch) -> Schema:
        return {}

    # Reading what was stored.

    @cached_property
    def readers(self) -> list[Any]:
        bare, lenient = (schemas.for_reading(self._schema, lenient) for lenient in (False, True))
        readers = (schemas.validator(schema, self._config) for schema in (bare, lenient))
        return [*readers, self.from_json.__self__]

    def load(self, text: str) -> Any:
        """Raises `ValueError` if it does not fit the annotation, or was not kept."""
        if "\n" not in text:
            return self._load_older(text) if self.runs_code else self.from_json(text)
        text, rest = split(text)
        if "lost" in rest:
            raise ValueError("it could not be stored whole")
        if "correction" in rest:
            return self._corrected(*rest["correction"])
        read = self._read(text, rest.get("way", _BARE))
        try:
            return patches.applied(read, rest["patch"], self.classes) if "patch" in rest else read
        except (LookupError, TypeError) as error:  # such as a time zone that this machine lacks
            raise Unkeepable(f"it cannot be rebuilt here ({type(error).__name__})") from None

    def _read(self, text: str, way: int) -> Any:
        try:
            return self.readers[way].validate_json(text)
        except ValueError:
            return self._read_after_a_deploy(text, way)

    def _read_after_a_deploy(self, text: str, way: int) -> Any:
        """The annotation has changed, and its validators may know the old form."""
        return self.from_json(text)

    def _corrected(self, text: str | None, given: Any) -> Any:
        """What a person gave in a process without the app's code, validated at last."""
        with self.refusing():
            return self.validate_json(json.dumps(given), given)

    def _load_older(self, text: str) -> Any:
        """Format 4 has no second line. Only the validators can rebuild what its JSON lacks."""
        try:
            value = self.from_json(text)
        except ValueError:
            if self._named:
                raise
            return self.readers[_BARE].validate_json(text)
        with contextlib.suppress(ValueError):
            if not _agrees(json.loads(self.dump(value)[0]), json.loads(text)):
                return _unconverted(value, self.readers[_BARE].validate_json(text))
        return value

    def refuse_masks(self, payload: Payload) -> None:
        for path, secret in zip(payload.secrets, values_at(*payload[:2]), strict=True):
            if secret == MASK:
                raise Unkept(self.what, path, "is the mask that hides a secret; give the secret")

    def json_schema(self, **options: Any) -> dict[str, Any]:
        """With every secret among the defaults masked."""
        known = self._schema.get("definitions", [])

        class Masking(GenerateJsonSchema):
            def default_schema(self, schema: Any) -> dict[str, Any]:
                described = super().default_schema(schema)
                drawn = outline.of({"type": "definitions", "schema": schema, "definitions": known})
                if "default" in described:
                    secrets = list(drawn.secrets_in(described["default"]))
                    described["default"] = masked(json.dumps(described["default"]), secrets)
                return described

        generator = Masking if self.outline.has_secrets else GenerateJsonSchema
        return self.adapter.json_schema(schema_generator=generator, **options)


def remains(shape: Shape, untyped: Shape, value: Any) -> tuple[str, list[JsonPath]] | None:
    """Whatever JSON holds of a value, with null for each part that it does not."""
    with contextlib.suppress(Exception):  # a serializer may raise anything
        text, secrets = untyped.dump(value, fallback=lambda _: None)
        # Nothing tells where the secret stands in a value of another type than the annotated.
        return None if text == "null" else (text, [[]] if shape.outline.has_secrets else secrets)
    return None


def parsed(text: str | bytes, what: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{what}: Invalid JSON: {error}") from None


def outermost(paths: Sequence[JsonPath]) -> list[JsonPath]:
    """Each once, and none that lies inside another."""
    every = dict.fromkeys(map(tuple, paths))
    return [list(p) for p in every if not any(p[:n] in every for n in range(len(p)))]


def _secrets(value: Any) -> Iterator[Any]:
    for name, inner in (parts(value) or {}).items():
        yield from [inner] if name == "_secret_value" else _secrets(inner)


def _secret_bytes(value: Any) -> list[bytes]:
    return [secret for secret in _secrets(value) if isinstance(secret, bytes)]


def _agrees(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal, but for fields that only one of them has."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agrees(one[name], other[name]) for name in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_agrees, one, other))
    return bool(one == other)


def _unconverted(value: Any, stored: Any) -> Any:
    """The value, with whatever its validators have converted a second time put back."""
    ours, theirs = parts(value), parts(stored)
    if type(value) is not type(stored):
        return stored if {type(value), type(stored)} == {int, float} else value
    if ours is None or theirs is None or (isinstance(value, Sequence) and len(ours) != len(theirs)):
        return stored
    shared = [name for name in ours if name in theirs and not name.startswith("_")]
    return with_parts(value, {name: _unconverted(ours[name], theirs[name]) for name in shared})


def _revealed(
    native: Any, tree: Any, path: JsonPath, found: list[JsonPath], as_base64: bool
) -> Any:
    if hasattr(native, "get_secret_value"):
        found.append(path)
        secret = native.get_secret_value()
        if as_base64 and isinstance(secret, bytes):
            return base64.urlsafe_b64encode(secret).decode()
        return to_jsonable_python(secret)
    if isinstance(native, Mapping) and isinstance(tree, dict):
        return {
            name: _revealed(inner, tree[name], [*path, name], found, as_base64)
            for name, inner in zip(tree, native.values(), strict=True)
        }
    if isinstance(native, set | frozenset) and isinstance(tree, list):
        if not any(hasattr(item, "get_secret_value") for item in native):
            return sorted(tree, key=json.dumps)
        native = list(native)
    if isinstance(native, Sequence) and isinstance(tree, list):
        return [
            _revealed(inner, item, [*path, index], found, as_base64)
            for index, (inner, item) in enumerate(zip(native, tree, strict=True))
        ]
    return tree
