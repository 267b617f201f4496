"""What a cell may mean as a number, with a decimal point and with a decimal comma."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from semel import extras

POINT, COMMA = ".", ","
# From here on a spreadsheet shows a number with an exponent because it has no room for its digits.
_SHORTENED_FROM = 11
_LONGEST = 400


def _grammar(decimal: str, groups: str) -> re.Pattern[str]:
    fraction = rf"\{decimal}[0-9]*"
    plain = rf"(?:[0-9]+(?:{fraction})?|\{decimal}[0-9]+)(?:[Ee][-+]?[0-9]{{1,3}})?"
    # India puts two digits in each group but the last.
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?P<by>[{groups}])(?:(?:[0-9]{{3}}(?P=by))*|(?:[0-9]{{2}}(?P=by))+)"
    )
    return re.compile(rf"{plain}|{grouped}[0-9]{{3}}(?:{fraction})?")


_GRAMMARS = {POINT: _grammar(POINT, ", '_"), COMMA: _grammar(COMMA, ". '_")}
_ONE_SPELLING = str.maketrans("\u00a0\u202f\u2009\u2019\u2212\u2013", "   '--")
_PARTS = re.compile(
    r"(?P<before>[^0-9]*?)(?P<digits>(?<![^\W0-9])[.,]?[0-9](?:.*[0-9])?|[0-9](?:.*[0-9])?)(?P<after>[^0-9]*)"
)
_NO_CENTS = re.compile(r"(?<=[0-9])([.,])--?(?![0-9])")  # as in 5,- and Fr. 5.--
_LOCAL_SIGNS = frozenset(
    ("kr", "kr.", "zł", "Kč", "Ft", "lei", "Fr.", "R", "Rs", "Rs.", "Rp", "RM")
)


def readings(text: str) -> tuple[dict[str, Decimal], str | None]:
    """Its value under each decimal mark that it fits, and its currency sign."""
    if len(text) > _LONGEST:
        return {}, None
    if text.isascii() and text.isdigit():
        return dict.fromkeys(_GRAMMARS, Decimal(text)), None
    parts = _PARTS.fullmatch(_NO_CENTS.sub(r"\g<1>00", text.translate(_ONE_SPELLING)))
    if parts is None:
        return {}, None
    digits, after = parts["digits"], parts["after"]
    if after in (POINT, COMMA):
        digits, after = digits + after, ""
    if (affix := _affix(parts["before"].strip(), after.strip())) is None:
        return {}, None
    sign, currency = affix
    values = {}
    for mark, grammar in _GRAMMARS.items():
        if found := grammar.fullmatch(digits):
            ungrouped = digits.replace(found["by"], "") if found["by"] else digits
            values[mark] = Decimal(sign + ungrouped.replace(COMMA, POINT))
    return values, currency


@lru_cache(maxsize=256)
def _affix(before: str, after: str) -> tuple[str, str | None] | None:
    """The sign and the currency, from what stands around the digits."""
    marks = "".join(c for c in f"{before}|{after}" if c in "+-()|")
    if marks not in ("|", "+|", "-|", "|-", "(|)"):
        return None
    words = [word for side in (before, after) if (word := side.strip("+-() "))]
    if len(words) > 1 or not all(map(_is_currency, words)):
        return None
    return "-" * (marks not in ("|", "+|")), next(iter(words), None)


def _is_currency(word: str) -> bool:
    if word in _LOCAL_SIGNS:
        return True
    if re.fullmatch("[A-Z]{3}", word):
        extras.require("Reading a currency's code", "files", "babel")
        from babel.numbers import is_currency

        return is_currency(word)
    return bool(re.fullmatch("[A-Z]{0,3}.", word)) and unicodedata.category(word[-1]) == "Sc"


def has_lost_digits(text: str) -> bool:
    found = re.fullmatch(r"-?[0-9](?:[.,][0-9]+[Ee]\+?|[Ee]\+)([0-9]{1,3})", text)
    return found is not None and int(found[1]) >= _SHORTENED_FROM
