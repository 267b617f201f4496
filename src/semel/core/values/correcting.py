"""Laying a person's corrections over stored arguments. What they do not name stays as it was."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from semel.core.errors import InvalidInput
from semel.core.payload import MASK, plain, split
from semel.core.record import JsonPath
from semel.core.spelling import no_such
from semel.core.values.outline import Outline
from semel.core.values.parts import is_json, is_object, is_secret, mark_set, parts, same, with_parts
from semel.core.values.shape import Shape, Unkept

_ABSENT: Any = object()
_WHAT = "the correction"


class Overlay:
    """Works on the stored JSON, so it needs no code. `outline` is None if none is known."""

    def __init__(self, outline: Outline | None, secrets: Sequence[JsonPath]) -> None:
        self._outline = outline
        self._secrets = list(secrets)

    def unmasked(self, given: Any, stored: Any, path: JsonPath) -> Any:
        """What was read from the API can be sent back: a mask stands for the stored secret."""
        if (given.get_secret_value() if is_secret(given) else given) == MASK:
            if path in self._secrets and stored is not _ABSENT:
                return stored
            if is_secret(given) or (self._outline and self._outline.is_secret(path)):
                raise Unkept(_WHAT, path, "is the mask that hides a secret; give the secret")
        if isinstance(given, Mapping):
            held = stored if isinstance(stored, dict) else {}
            names = {key: self.stored_name(key, held, path) for key in given}
            return {
                key: self.unmasked(inner, held.get(names[key], _ABSENT), [*path, names[key]])
                for key, inner in given.items()
            }
        if type(given) is list:
            return [self._item(item, stored, [*path, n]) for n, item in enumerate(given)]
        return given

    def named_for_input(self, given: Any, stored: Any, path: JsonPath) -> Any:
        """Pydantic passes over a field by any other name, and would keep or reset its value."""
        has_names = type(given) is list or isinstance(given, Mapping)
        if not (has_names and self._outline and self._outline.at(path)):
            return given
        held = parts(stored) or {}
        if type(given) is list:
            return [
                self.named_for_input(item, held.get(str(place)), [*path, place])
                for place, item in enumerate(given)
            ]
        named = {}
        for key, inner in given.items():
            name = self._outline.input_name(path, key)
            if name is None and key not in held:
                fields = [field for t in self._outline.tables(path) for field in t["fields"]]
                raise Unkept(_WHAT, path, no_such("field", str(key), fields))
            there = held.get(self.stored_name(key, held, path))
            named[name or key] = self.named_for_input(inner, there, [*path, key])
        return named

    def _item(self, given: Any, stored: Any, path: JsonPath) -> Any:
        place = int(path[-1])
        former = stored[place] if isinstance(stored, list) and place < len(stored) else _ABSENT
        item = self.unmasked(given, former, path)
        if item != given and item != former:  # it may have moved, and so be another's secret
            raise Unkept(_WHAT, path, "has changed, so give its secret again in place of the mask")
        return item

    def stored_name(self, key: Any, stored: dict[str, Any], path: JsonPath) -> Any:
        names = self._outline.aliases(path, key) if self._outline and key not in stored else ()
        return next((name for name in names if name in stored), key)

    def merged(self, given: Any, stored: Any, path: JsonPath) -> Any:
        """A dict corrects the fields of a model that it names. Anything else replaces."""
        if not (isinstance(given, Mapping) and isinstance(stored, dict)):
            return given
        names = {key: self.stored_name(key, stored, path) for key in given}
        if self._outline is None and path:
            if lacking := sorted(stored.keys() - given.keys()):
                raise Unkept(_WHAT, path, f"lacks {', '.join(lacking):.200}; give all of it")
        elif path and not (self._outline and self._outline.keeps_fields(path, stored, given)):
            return given
        rest = {name: inner for name, inner in stored.items() if name not in names.values()}
        new = {
            key: self.merged(inner, stored.get(names[key]), [*path, names[key]])
            for key, inner in given.items()
        }
        return rest | new


class Parameters(Shape, ABC):
    """A shape whose values are arguments by name, so that some can be taken without the rest."""

    annotations: Mapping[str, Any]

    @abstractmethod
    def without(self, names: Collection[str]) -> Parameters: ...

    @abstractmethod
    def only(self, name: str) -> Parameters: ...

    @abstractmethod
    def load_each(self, text: str) -> dict[str, Any]: ...


def corrected_values(
    shape: Parameters, text: str | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments for the handler. Only what is new goes through validators for its value."""
    stored = {} if text is None else plain(text)
    stored = {name: stored[name] for name in stored if name in shape.annotations}
    overlay = Overlay(shape.outline, ())
    try:
        former = {} if text is None else shape.load(text)
    except ValueError:  # this may mend an earlier correction, or a signature that has changed
        assert text is not None
        if correction := split(text)[1].get("correction"):
            first, earlier = correction
            earlier = {name: earlier[name] for name in earlier if name in shape.annotations}
            return corrected_values(shape, first, overlay.merged(given, earlier, []))
        former = shape.load_each(text)
    values = {name: former[name] for name in former if name in stored and name not in given}
    wanted = {name: stored[name] for name in stored if name not in values}
    rest = shape.without(values)
    for name, value in _validated(rest, overlay.merged(given, wanted, [])).items():
        if name in former and name in given and name in stored:
            one = shape.only(name)
            try:
                again = _validated(one, {name: stored[name]})[name]
            except (ValueError, InvalidInput):
                again = former[name]
            kept = _Keeping(overlay)
            value = kept.value(former[name], again, value, stored[name], given[name], [name])
        values[name] = value
    return {name: values[name] for name in shape.annotations if name in values}


def _validated(shape: Shape, raw: Any) -> Any:
    with shape.refusing():
        return shape.validate_json(json.dumps(raw), raw) if is_json(raw) else shape.validate(raw)


class _Keeping:
    """Validating a corrected model converts its other fields again. This puts them back.

    `again` is what validation makes of the stored JSON, and `new` what it makes of the corrected.
    """

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def value(self, old: Any, again: Any, new: Any, stored: Any, given: Any, path: JsonPath) -> Any:
        untouched = given is _ABSENT or same(given, stored)
        if untouched and same(again, new):
            return old
        held = [parts(value) for value in (old, again, new)]
        within = given is _ABSENT or type(given) is type(stored) in (dict, list)
        if within and None not in held and type(old) is type(again) is type(new):
            return self._parts(old, again, new, stored, given, path)
        if isinstance(given, Mapping) and is_object(old) and type(old) is not type(again):
            cause = f"is a {type(old).__name__}, which its JSON does not tell; give an instance"
            raise Unkept(_WHAT, path, cause)
        if given is _ABSENT and not same(old, again):
            cause = "follows from the correction and from its own former value; give it too"
            raise Unkept(_WHAT, path, cause)
        return new

    def _parts(
        self, old: Any, again: Any, new: Any, stored: Any, given: Any, path: JsonPath
    ) -> Any:
        olds, agains, news, storeds, givens = (
            parts(value) or {} for value in (old, again, new, stored, given)
        )
        kept, named = {}, set()
        for name in news.keys() & olds.keys() & agains.keys():
            if name == "root" and getattr(new, "__pydantic_root_model__", False):
                there, mine = stored, given
            else:
                there = storeds.get(self._overlay.stored_name(name, storeds, path), _ABSENT)
                mine = givens.get(self._overlay.stored_name(name, givens, path), _ABSENT)
            # A dict that lists every field was most likely read from the API, and sets nothing.
            if mine is not _ABSENT and (len(givens) < len(storeds) or not same(mine, there)):
                named.add(name)
            kept[name] = self.value(
                olds[name], agains[name], news[name], there, mine, [*path, name]
            )
        value = with_parts(new, kept)
        if isinstance(value, BaseModel):
            unset = olds.keys() - old.model_fields_set - named
            changed = {name for name in kept if not same(kept[name], olds[name])}
            mark_set(value, value.model_fields_set - (unset - changed))
        return value
