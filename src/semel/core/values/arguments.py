"""The shape of a handler's parameters: repeats, corrections, and arguments that come by HTTP."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any, cast

from pydantic import Field, with_config
from typing_extensions import TypedDict

from semel.core.errors import InvalidInput
from semel.core.payload import Payload, digest, kept_digests, plain, split
from semel.core.record import Record
from semel.core.values import correcting, patches, repeats
from semel.core.values.parts import SCALARS, is_json
from semel.core.values.schemas import Schema
from semel.core.values.shape import CONFIG, Shape, Unkept, parsed

HINTS = "$semel"  # beside the arguments in a request's body; no parameter can have this name
_STRANGERS_LISTED = 10


def _unaliased(name: str, hint: Any) -> Any:
    """An argument has one name, its parameter's, at every door and in the ledger."""
    extras = getattr(hint, "__metadata__", ())
    sides = "validation_alias", "serialization_alias"
    if any(getattr(extra, side, None) for extra in extras for side in sides):
        return Annotated[hint, Field(alias=name, validation_alias=name, serialization_alias=name)]
    return hint


class Arguments(correcting.Parameters):
    _named = True

    def __init__(self, action: str, annotations: Mapping[str, Any]) -> None:
        self._action, self.annotations = action, annotations
        self._fewer: dict[frozenset[str], Arguments] = {}
        fields = {name: _unaliased(name, hint) for name, hint in annotations.items()}
        table = cast(Any, TypedDict)(action, fields)
        hint = with_config(cast(Any, {**CONFIG, "extra": "forbid"}))(table)
        super().__init__(hint, None, f"arguments of {action}")

    def without(self, names: Collection[str]) -> Arguments:
        if (key := frozenset(self.annotations.keys() & names)) and key not in self._fewer:
            kept = {name: hint for name, hint in self.annotations.items() if name not in key}
            self._fewer[key] = Arguments(self._action, kept)
        return self._fewer[key] if key else self

    def only(self, name: str) -> Arguments:
        return self.without(self.annotations.keys() - {name})

    def _read_after_a_deploy(self, text: str, way: int) -> Any:
        """Arguments that still fit are not validated again for the sake of one that does not."""
        stored = json.loads(text)
        fitting: dict[str, Any] = {}
        for name in stored.keys() & self.annotations.keys():
            with contextlib.suppress(ValueError):
                reader = self.only(name).readers[way]
                fitting |= reader.validate_json(json.dumps({name: stored[name]}))
        rest = {name: held for name, held in stored.items() if name not in fitting}
        values = fitting | self.without(fitting).from_json(json.dumps(rest))
        return {name: values[name] for name in self.annotations if name in values}

    def load_each(self, text: str) -> dict[str, Any]:
        """Those of the stored arguments that still fit their parameters."""
        (_, newline, second), stored = text.partition("\n"), plain(text)
        values: dict[str, Any] = {}
        for name in stored.keys() & self.annotations.keys():
            with contextlib.suppress(ValueError):
                values |= self.only(name).load(json.dumps({name: stored[name]}) + newline + second)
        return values

    def _corrected(self, text: str | None, given: dict[str, Any]) -> Any:
        return correcting.corrected_values(self, text, given)

    # Over HTTP. The server trusts no caller to have validated anything.

    def accept_json(
        self, text: str | bytes, made: Mapping[str, Any]
    ) -> tuple[Payload, dict[str, Any], Collection[str]]:
        """The payload, the values for the handler, and the names that were given.

        `made` has some of the arguments as objects, each of which is preferred if it fits.
        """
        raw, hints = parsed(text, self.what), None
        if isinstance(raw, dict) and raw.keys() - self.annotations.keys():
            hints = raw.pop(HINTS, None)
            # Pydantic would write a complaint about each, however many.
            if strangers := [name for name in raw if name not in self.annotations]:
                raw = {n: raw[n] for n in self.annotations if n in raw}
                raw |= dict.fromkeys(strangers[:_STRANGERS_LISTED])
            text = json.dumps(raw)
        taken: dict[str, Any] = {}
        for name in made.keys() & self.annotations.keys():
            with contextlib.suppress(InvalidInput):
                taken |= self.only(name).accept({name: made[name]})[1]
        with self.refusing():
            if taken:
                rest = {name: raw[name] for name in raw if name not in taken}
                values = taken | self.without(taken).validate_json(json.dumps(rest), rest)
                values = {name: values[name] for name in self.annotations if name in values}
            else:
                values = self.validate_json(text, raw)
            payload, values = self.store(self._hinted(values, hints) if hints else values, raw)
        self.refuse_masks(payload)
        return payload, values, raw

    def _hinted(self, values: Any, patch: Any) -> Any:
        try:
            patches.require_harmless(values, patch)
            return patches.applied(values, patch, self.classes)
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError):
            raise InvalidInput(f"{self.what}: {HINTS} does not fit the arguments") from None

    def request_body(self, raw: Mapping[str, Any], untyped: Shape) -> str:
        """JSON that the server validates into these arguments. It fills the defaults itself."""
        values, body = self.accept(raw)[1], {}
        hints: patches.Patch = {}
        for name, given in raw.items():
            if is_json(given):
                body[name] = given
                continue
            one, value = self.only(name), {name: values[name]}
            body[name], hint = one.sendable(value, {name: given}, untyped)
            hints |= hint.get("in", {})
        return json.dumps(body | {HINTS: {"in": hints}} if hints else body)

    def sendable(self, value: Schema, given: Schema, untyped: Shape) -> tuple[Any, patches.Patch]:
        (name,) = value
        for shape, held, less in (self, value, True), (self, value, False), (untyped, given, True):
            with contextlib.suppress(Exception):  # a validator may raise anything
                text = shape.dump(held, exclude_unset=less)[0]
                received = self.from_json(text)
                patch = patches.Difference(self.classes, lambda *_: False).between(received, value)
                patches.require_harmless(received, patch)
                return json.loads(text)[name], patches.without_fixed_offsets(patch)
        cause = "the server would validate it into another value; pass what it is made from"
        raise Unkept(self.what, [name], cause)

    # Repeats.

    def _for_repeats(self, values: Any, raw: Any, patch: patches.Patch) -> Schema:
        given = raw if isinstance(raw, Mapping) else {}
        marks = {n: list(repeats.exceptions(values[n], given.get(n))) for n in values}
        retyped = patches.replaced(patch)
        digests = {
            name: [name in retyped, *repeats.Compared(value, marks[name]).digests()]
            for name, value in values.items()
            if type(value) not in SCALARS or name in retyped
        }
        marks = {name: places for name, places in marks.items() if places}
        return {name: held for name, held in (("exceptions", marks), ("digests", digests)) if held}

    def differing(self, record: Record, repeat: Payload) -> list[str]:
        """The arguments, among those that either call passed, whose values differ."""
        theirs, their_rest = plain(repeat.text), split(repeat.text)[1]
        if record.args is None:
            written, kept = kept_digests(record.facts.digests or {})
            is_older = not kept
        else:
            written, kept = {name: digest(v) for name, v in plain(record.args).items()}, {}
            is_older = "\n" not in record.args
        passed = _names(record.passed, written) | _names(repeat.passed, theirs)
        as_written = {n for n in passed if n in theirs and written.get(n) == digest(theirs[n])}
        # Equal JSON settles it, unless a value is told only by the second line.
        rest = split(record.args or "")[1]
        retyped = patches.replaced(their_rest.get("patch", {}))
        as_written -= self._unequal_to_json(repeat.text, retyped) if is_older else retyped
        as_written -= patches.replaced(rest.get("patch", {}))
        as_written -= {name for name, (is_replaced, *_) in kept.items() if is_replaced}
        as_written -= set(rest.get("correction", (None, ()))[1])
        if not (open_names := passed - as_written):
            return []
        try:
            second = self._compared(repeat.text)
            first = None if record.args is None else self._compared(record.args)
        except ValueError:  # the signature has changed since, so what was written decides
            return sorted(open_names)

        def matches(name: str) -> bool:
            if first is not None:
                return name in first and first[name].matches(second[name])
            return name in kept and second[name].matches_digests(*kept[name][1:])

        return sorted(name for name in open_names if not (name in second and matches(name)))

    def _unequal_to_json(self, text: str, names: set[str]) -> set[str]:
        """Format 4 took whatever was equal to its JSON, such as an `IntEnum` for a number."""
        if names:
            with contextlib.suppress(ValueError):
                whole, as_json = self.load(text), self.load(split(text)[0])
                return {name for name in names if whole[name] != as_json[name]}
        return names

    def _compared(self, text: str) -> dict[str, repeats.Compared]:
        marks = split(text)[1].get("exceptions", {})
        return {n: repeats.Compared(v, marks.get(n, ())) for n, v in self.load(text).items()}


def _names(passed: str | None, every: Collection[str]) -> set[str]:
    return set(every) if passed is None else set(filter(None, passed.split(",")))
