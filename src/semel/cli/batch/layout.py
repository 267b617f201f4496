"""From one row's cells to its key and arguments."""

from __future__ import annotations

import re
import string
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from semel.cli.arguments import Arguments, BadArguments, Parameter
from semel.cli.batch.lookalikes import as_seen
from semel.cli.output import as_text
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.core.payload import Payload
from semel.core.spelling import loosely
from semel.tabular.columns import SHORTENED, Unreadable
from semel.tabular.locales import Locale
from semel.tabular.parameters import Source, converter_for, number_in_json
from semel.tabular.rows import FileRow, text_of

_SHORTENED = re.compile(r"-?[0-9]([.,][0-9]+[Ee]\+?|[Ee]\+)[0-9]+")
_SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|##+)|=\".*\"")
_ID_AS_FLOAT = re.compile(r"[0-9]+[.,]0+")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)


class BadRow(InvalidInput):
    def __init__(self, causes: list[str]) -> None:
        self.causes = causes


class KeyTemplate:
    """Text with `{column}` in it."""

    def __init__(self, template: str, arguments: Arguments, option: str = "--key") -> None:
        self.option = option
        try:
            parts = list(string.Formatter().parse(template))
        except ValueError as error:
            raise InvalidInput(f"{option} {template!r}: {error}") from None
        self.columns = [name for _, name, _, _ in parts if name is not None]
        if not self.columns or not all(map(loosely, self.columns)):
            raise InvalidInput(
                f"{option} must name a column that tells rows apart, as in 'april/{{id}}'"
            )
        if any(form or conversion for _, _, form, conversion in parts):
            raise InvalidInput(f"{option} takes plain {{column}} names, with no format after them")
        for name in self.columns:
            if (parameter := arguments.named(name)) and parameter.secret:
                raise InvalidInput(
                    f"{option} cannot use {name}: it is a secret, and would be shown"
                )
        self.prefix = parts[0][0]  # with which every key begins
        self.fill = "".join(
            text.replace("{", "{{").replace("}", "}}") + ("" if name is None else "{}")
            for text, name, _, _ in parts
        ).format


class Layout:
    """Which column supplies each argument and each part of the key, for one header."""

    def __init__(
        self,
        row: FileRow,
        key: KeyTemplate,
        subject: KeyTemplate | None,
        arguments: Arguments,
        sources: Mapping[str, Source],
        locale: Locale | None,
    ) -> None:
        self._names, self._key, self._arguments = row.names, key, arguments
        self.places: dict[str, int] = {}  # by parameter
        for index, name in enumerate(row.names):
            if (parameter := arguments.named(name)) and parameter.name not in sources:
                self._require_one(self.places.setdefault(parameter.name, index), index)
        for name, source in sources.items():
            if source.column:
                self.places[name] = self._place_of(source.column, "--column")
        self.key_places = [self._place_of(name, "--key") for name in key.columns]
        self._subject = subject
        self._subject_places = (
            [self._place_of(n, "--subject") for n in subject.columns] if subject else []
        )
        self.secret_places = {
            i for name, i in self.places.items() if arguments.parameters[name].secret
        }
        if secret := self.secret_places.intersection(self.key_places + self._subject_places):
            raise BadRow(
                [f": {row.names[min(secret)]} is a secret, so no key or subject can use it"]
            )
        used = {*self.places.values(), *self.key_places, *self._subject_places}
        self.unused = [name for index, name in enumerate(row.names) if name and index not in used]
        # JSON values have types of their own, so they are converted only to apply a factor.
        self.converters = {
            name: converter
            for name in self.places
            if (source := sources.get(name, Source(name))).factor or not row.is_json
            if (converter := converter_for(name, arguments.annotations[name], source, locale))
        }
        # The columns that a row of totals might add up. An id, or the whole key, is no amount.
        self._amounts = {
            name
            for name, i in self.places.items()
            if not _is_an_id(name) and [i] != self.key_places
        }

    def _require_one(self, first: int, second: int) -> None:
        if first != second:
            both = f"{self._names[first]!r:.80} and {self._names[second]!r:.80}"
            raise BadRow([f": the columns {both} mean the same; remove or rename one"])

    def _place_of(self, column: str, option: str) -> int:
        places = [i for i, name in enumerate(self._names) if loosely(name) == loosely(column)]
        if not places:
            raise BadRow([f": it has no {column!r}, which {option} needs"])
        self._require_one(places[0], places[-1])
        return places[0]

    def see(self, place: str, row: FileRow) -> None:
        for name, converter in self.converters.items():
            if (cell := row.cells[self.places[name]]) != "":
                converter.column.see(place, cell)

    def key(self, row: FileRow) -> str:
        return self._filled(row, self._key, self.key_places)

    def subject(self, row: FileRow) -> str | None:
        return self._filled(row, self._subject, self._subject_places) if self._subject else None

    def _filled(self, row: FileRow, template: KeyTemplate, places: list[int]) -> str:
        parts, what = [], template.option.removeprefix("--")
        for index in places:
            cell = row.cells[index]
            if row.is_json and isinstance(cell, bool | float | list | dict):
                raise BadRow([self._about(row, index, "a key takes text or a whole number")])
            text = "" if cell is None else _as_written(row, index).strip()
            if why := _unfit_for_key(self._names[index], text):
                raise BadRow([self._about(row, index, why.replace("the key", f"the {what}"))])
            parts.append(text)
        try:
            return checked_name(template.fill(*parts), f"its {what}")
        except InvalidInput as error:
            raise BadRow([f": {error}"]) from None

    def arguments(self, row: FileRow) -> tuple[Payload, dict[str, Decimal]]:
        """The payload, and those of the arguments that a total might add up."""
        values: dict[str, Any] = {}
        numbers: dict[str, Decimal] = {}
        causes: list[tuple[str | None, str]] = []
        for name, index in self.places.items():
            cell, parameter = row.cells[index], self._arguments.parameters[name]
            try:
                if row.is_json:
                    values[name] = self._from_json(name, cell)
                elif cell != "":
                    values[name] = self._from_cell(parameter, cell, numbers)
                elif parameter.required and "null" not in parameter.kinds:
                    raise Unreadable("it is empty")
                elif parameter.required:
                    values[name] = None
            except Unreadable as error:
                causes.append((name, str(error)))
            except BadArguments as error:
                causes += error.causes
        try:
            if not causes:
                return self._arguments.encode(values), numbers
        except BadArguments as error:
            causes = error.causes
        raise BadRow([self._explained(row, *cause) for cause in causes])

    def _from_json(self, name: str, value: Any) -> Any:
        if value is None or (converter := self.converters.get(name)) is None:
            return value
        return converter.as_json(converter.exact(number_in_json(value)))

    def _from_cell(self, parameter: Parameter, cell: Any, numbers: dict[str, Decimal]) -> Any:
        converter, text = self.converters.get(parameter.name), text_of(cell)
        if why := _spoiled(text, may_be_a_number=converter is not None):
            raise Unreadable(why)
        if converter is None:
            return parameter.read(text)
        value = converter.exact(cell)
        if isinstance(value, Decimal) and parameter.name in self._amounts:
            numbers[parameter.name] = value
        return converter.as_json(value)

    def _explained(self, row: FileRow, name: str | None, why: str) -> str:
        if name is None or name not in self.places:
            return f": {name} {why}" if name else f": {why}"
        return self._about(row, self.places[name], why)

    def _about(self, row: FileRow, index: int, why: str) -> str:
        cell = row.cells[index] if row.is_json else text_of(row.cells[index])
        # A secret may be in the wrong column, so no cell is quoted if the action has secrets.
        shown = "" if self._arguments.has_secrets or cell in ("", None) else f" ({cell!r:.60})"
        return f", column {self._names[index]}{shown}: {why}"


def _as_written(row: FileRow, index: int) -> str:
    return as_text(row.cells[index]) if row.is_json else text_of(row.cells[index])


def _spoiled(text: str, *, may_be_a_number: bool = False) -> str | None:
    if not may_be_a_number and _SHORTENED.fullmatch(text):
        return SHORTENED
    if _SHEET_ERROR.fullmatch(text):
        return "it is a spreadsheet's error or formula, not a value"
    return None


def _unfit_for_key(column: str, text: str) -> str | None:
    """A key that is spelled differently next time would run its row again."""
    if not as_seen(text):
        return "it is blank, and the key needs it"
    if not text.isprintable():
        return "it holds a line break or an invisible character, and the key needs it"
    if _TOTAL.fullmatch(text):
        return "this looks like a row of totals"
    if _ID_AS_FLOAT.fullmatch(text) and _is_an_id(column):
        return "an id has been given decimals, which would make it a new key; remove them"
    return _spoiled(text)


def _is_an_id(column: str) -> bool:
    name = loosely(column)
    return name.endswith(("id", "number", "no")) and not name.endswith("paid")
