"""How a locale writes numbers and dates."""

from __future__ import annotations

from typing import Literal, NamedTuple

from semel import extras
from semel.core.errors import InvalidInput
from semel.tabular.dates import ENGLISH_MONTHS


class Locale(NamedTuple):
    name: str
    decimal_mark: str
    date_order: str
    months: dict[str, int]


def locale_named(name: str) -> Locale:
    extras.require("--locale", "files", "babel")
    from babel import core, dates, numbers

    try:
        found = core.Locale.parse(name.replace("-", "_"))
    except (core.UnknownLocaleError, ValueError):
        raise InvalidInput(
            f"--locale {name!r:.80} is unknown; write it as de_DE or en_US"
        ) from None
    # English writes dates both ways, and Babel would take it for American.
    if found.language == "en" and not found.territory:
        raise InvalidInput("--locale needs a country for English, as in en_US or en_GB")
    pattern = dates.get_date_format("short", found).pattern.lower()
    widths: list[Literal["wide", "abbreviated"]] = ["wide", "abbreviated"]
    contexts: list[Literal["format", "stand-alone"]] = ["format", "stand-alone"]
    months = {
        month.casefold().rstrip("."): number
        for width in widths
        for context in contexts
        for number, month in dates.get_month_names(width, context, found).items()
    }
    months = {month[:3]: n for month, n in months.items() if _is_telling(month, months)} | months
    order = "".join(sorted("dmy", key=pattern.find))
    return Locale(name, numbers.get_decimal_symbol(found), order, ENGLISH_MONTHS | months)


def _is_telling(month: str, months: dict[str, int]) -> bool:
    """Whether its first three letters, which spreadsheets show, belong to no other month."""
    return len({number for other, number in months.items() if other[:3] == month[:3]}) == 1
