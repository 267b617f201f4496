"""From one row's cells to its key and arguments."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import Any

from semel.cli.arguments import Arguments, BadArguments, Parameter, loosely
from semel.cli.batch.lookalikes import as_seen
from semel.cli.batch.reader import FileRow
from semel.cli.output import as_text
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.payload import Payload

_SHORTENED = re.compile(r"-?[0-9]([.,][0-9]+[Ee]\+?|[Ee]\+)[0-9]+")
_SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|##+)|=\".*\"")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
_ID_AS_FLOAT = re.compile(r"[0-9]+[.,]0+")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)


class BadRow(InvalidInput):
    def __init__(self, causes: list[str]) -> None:
        self.causes = causes


class KeyTemplate:
    """Text with `{column}` in it."""

    def __init__(self, template: str, arguments: Arguments) -> None:
        try:
            parts = list(string.Formatter().parse(template))
        except ValueError as error:
            raise InvalidInput(f"--key {template!r}: {error}") from None
        self.columns = [name for _, name, _, _ in parts if name is not None]
        if not self.columns or not all(map(loosely, self.columns)):
            raise InvalidInput("--key must name a column that tells rows apart, as in 'april/{id}'")
        if any(form or conversion for _, _, form, conversion in parts):
            raise InvalidInput("--key takes plain {column} names, with no format after them")
        for name in self.columns:
            if (parameter := arguments.named(name)) and parameter.secret:
                raise InvalidInput(f"--key cannot use {name}: it is a secret, and keys are shown")
        self.prefix = parts[0][0]  # with which every key begins
        self.fill = "".join(
            text.replace("{", "{{").replace("}", "}}") + ("" if name is None else "{}")
            for text, name, _, _ in parts
        ).format


class Layout:
    """Which column supplies each argument and each part of the key, for one header."""

    def __init__(self, names: Sequence[str], key: KeyTemplate, arguments: Arguments) -> None:
        self._names, self._key, self._arguments = names, key, arguments
        self._places: dict[str, int] = {}  # by parameter
        for index, name in enumerate(names):
            if parameter := arguments.named(name):
                self._require_one(self._places.setdefault(parameter.name, index), index)
        self._key_places = [self._place_of(name) for name in key.columns]
        used = {*self._places.values(), *self._key_places}
        self.unused = [name for index, name in enumerate(names) if name and index not in used]

    def _require_one(self, first: int, second: int) -> None:
        if first != second:
            both = f"{self._names[first]!r:.80} and {self._names[second]!r:.80}"
            raise BadRow([f": the columns {both} mean the same; remove or rename one"])

    def _place_of(self, column: str) -> int:
        places = [i for i, name in enumerate(self._names) if loosely(name) == loosely(column)]
        if not places:
            raise BadRow([f": it has no {column!r}, which --key needs"])
        self._require_one(places[0], places[-1])
        return places[0]

    def key(self, entry: FileRow) -> str:
        parts = []
        for index in self._key_places:
            cell = entry.cells[index]
            text = "" if cell is None else as_text(cell).strip()
            if why := _unfit_for_key(self._names[index], cell, text):
                raise BadRow([self._about(entry, index, why)])
            parts.append(text)
        try:
            return checked_name(self._key.fill(*parts), "its key")
        except InvalidInput as error:
            raise BadRow([f": {error}"]) from None

    def arguments(self, entry: FileRow) -> Payload:
        values: dict[str, Any] = {}
        try:
            for name, index in self._places.items():
                cell, parameter = entry.cells[index], self._arguments.parameters[name]
                if entry.separator is None:
                    values[name] = cell
                elif cell:
                    if why := _unfit_for(parameter, cell, entry.separator):
                        raise BadArguments([(name, why)])
                    values[name] = parameter.read(cell)
                elif parameter.required:
                    if "null" not in parameter.kinds:
                        raise BadArguments([(name, "it is empty")])
                    values[name] = None
            return self._arguments.encode(values)
        except BadArguments as error:
            raise BadRow([self._explained(entry, *cause) for cause in error.causes]) from None

    def _explained(self, entry: FileRow, name: str | None, why: str) -> str:
        if name is None or name not in self._places:
            return f": {name} {why}" if name else f": {why}"
        if "valid integer" in why or "valid number" in why or "valid decimal" in why:
            why += " (write plain digits, with a point before any decimals)"
        elif "valid date" in why:
            why += " (write a date as 2026-04-30)"
        return self._about(entry, self._places[name], why)

    def _about(self, entry: FileRow, index: int, why: str) -> str:
        cell = entry.cells[index]
        # A secret may be in the wrong column, so no cell is quoted if the action has secrets.
        shown = "" if self._arguments.has_secrets or cell in ("", None) else f" ({cell!r:.60})"
        return f", column {self._names[index]}{shown}: {why}"


def _spoiled(text: str) -> str | None:
    if _SHORTENED.fullmatch(text):
        return "a spreadsheet has shortened this number; format the column as text and export again"
    if _SHEET_ERROR.fullmatch(text):
        return "it is a spreadsheet's error or formula, not a value"
    return None


def _unfit_for_key(column: str, cell: Any, text: str) -> str | None:
    """A key that is spelled differently next time would run its row again."""
    if not as_seen(text):
        return "it is blank, and the key needs it"
    if isinstance(cell, bool) or not isinstance(cell, str | int):
        return "a key takes text or a whole number"
    if not text.isprintable():
        return "it holds a line break or an invisible character, and the key needs it"
    if _TOTAL.fullmatch(text):
        return "this looks like a row of totals; remove it"
    if _ID_AS_FLOAT.fullmatch(text) and loosely(column).endswith(("id", "number", "no")):
        return "an id has been given decimals, which would make it a new key; remove them"
    return _spoiled(text)


def _unfit_for(parameter: Parameter, text: str, separator: str) -> str | None:
    kinds = parameter.kinds
    if "number" in kinds or "integer" in kinds:
        if _MAYBE_THOUSANDS.fullmatch(text) and (separator == ";" or "number" not in kinds):
            return "the point may mark thousands or decimals; remove it, or add a fourth decimal"
        if _NOT_FINITE.fullmatch(text):
            return "it is not a finite number"
        if "number" in kinds and not parameter.takes_text:  # a float may have an exponent
            return None
    return _spoiled(text)
