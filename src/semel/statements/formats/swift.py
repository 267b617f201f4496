"""SWIFT MT940. The library reads a whole text, so it is given a few entries at a time."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any

from semel import extras
from semel.core.errors import InvalidInput
from semel.statements.formats.bookings import Booking, Part, midnight
from semel.statements.model import REFERENCE_CHARS, Status
from semel.statements.references import candidates
from semel.tabular.files import LINE_CHARS, Copy

_START = re.compile(r"(?:.*\{4:)?\s*(:20:.*)", re.DOTALL)
_TAG = re.compile(rb"[\r\n]:(25P?|28C|60[FM]|61):")
_END = re.compile(r"-(\}.*|XXX)?\s*", re.DOTALL)
# German banks number the parts of an entry's text, and a token may run on from one to the next.
_SUBFIELD = re.compile(r"\?([0-9]{2})")
_PURPOSE = re.compile("2[0-9]|6[0-5]")
_RETURN = re.compile(r"/RTRN/|^(109|159|181)\?")
# German banks' codes for a SEPA batch that is booked as one sum.
_BATCH = re.compile(r"19[124-7]\?")


def is_mt940(copy: Copy) -> bool:
    return bool(_TAG.search(b"\n" + copy.beginning))


def read(copy: Copy, encoding: str | None) -> Iterator[Booking | Part]:
    extras.require("Reading MT940", "files", "mt940")
    # The library logs whatever it cannot read, which the error that we raise says better.
    logging.getLogger("mt940").setLevel(logging.CRITICAL)
    message: _Message | None = None
    for line, text in _pieces(copy.lines(encoding)):
        if text.startswith(":20:"):
            if message is not None:
                yield message.part()
            message = _Message(line)
        if message is not None:
            yield from message.take(line, text)
        else:
            raise InvalidInput(f"line {line} is an entry, but no statement has begun with :20:")
    if message is None:
        raise InvalidInput("it has tags of MT940, but no statement begins with :20:")
    yield message.part()


def _pieces(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The head of each message, and each entry with what follows it, by their first lines."""
    piece: list[str] = []
    first = size = 0
    for number, text in enumerate(lines, 1):
        start = _START.fullmatch(text)
        if start or text.startswith(":61:") or _END.fullmatch(text):
            if piece:
                yield first, "".join(piece)
            piece, first, size = [], number, 0
            if not (start or text.startswith(":61:")):
                continue
        elif not piece:  # the envelope of a message
            continue
        piece.append((start[1] if start else text).rstrip("\r\n") + "\n")
        if (size := size + len(text)) > LINE_CHARS:
            raise InvalidInput(f"the entry on line {first} is over {LINE_CHARS:,} characters")
    if piece:
        yield first, "".join(piece)


@cache
def _entry_tag() -> Any:
    """The standard gives a reference 16 characters, but banks put an IBAN or a token there."""
    from mt940 import tags

    class Statement(tags.Statement):  # the library finds its repairs of dates by this name
        pattern = tags.Statement.pattern.partition("(?P<customer_reference>")[0] + (
            r"(?P<customer_reference>(?:(?!//).)*)(?://(?P<bank_reference>.*))?"
            r"(?:\n(?P<extra_details>[\s\S]*))?$"
        )

    return Statement()


class _Message:
    def __init__(self, line: int) -> None:
        import mt940

        self._line = line
        self._booked = Decimal(0)
        self._earliest: date | None = None
        tag = _entry_tag()
        self._parser = mt940.models.Transactions(
            {"post_transaction_details": []}, {tag.id: tag}, options=mt940.Options.all()
        )

    def take(self, line: int, text: str) -> Iterator[Booking]:
        try:
            entries = [entry.data for entry in self._parser.parse(text)]
        except Exception:  # the library has no error of its own, and raises whatever comes
            raise InvalidInput(f"line {line}, or one just below it, is not MT940") from None
        self._parser.transactions = []
        for entry in (entry for entry in entries if "amount" in entry):
            booking = _booking(f"line {line}", text, entry)
            self._booked += entry["amount"].amount
            self._earliest = min(filter(None, (self._earliest, booking.date)), default=None)
            yield booking

    def part(self) -> Part:
        data = self._parser.data
        opening, closing = (
            next(filter(None, (data.get(f"{kind}{side}_balance") for kind in _KINDS)), None)
            for side in ("opening", "closing")
        )
        start = None
        if opening is not None:
            # Most banks date it by the day that the last statement closed, and some by the next.
            booked_then = self._earliest is not None and self._earliest <= opening.date
            same_day = closing is not None and closing.date == opening.date
            start = midnight(opening.date, not (booked_then or same_day))
        number = str(data.get("statement_number") or "")
        return Part(
            f"the statement on line {self._line}",
            str(data.get("account_identification", "")),
            start,
            closing and midnight(closing.date, 1),
            opening and opening.amount.amount,
            closing and closing.amount.amount,
            self._booked,
            int(number) if number.isdecimal() else None,
            is_first_page=opening is not None and "intermediate_opening_balance" not in data,
            is_last_page=closing is not None and "intermediate_closing_balance" not in data,
        )


_KINDS = ("final_", "", "intermediate_")


def _booking(place: str, text: str, entry: dict[str, Any]) -> Booking:
    details = str(entry.get("transaction_details") or "")
    joined = details.replace("\n", "")
    _, *numbered = _SUBFIELD.split(joined) if re.match(r"[0-9]{3}\?", joined) else [""]
    parts = list(zip(numbered[::2], numbered[1::2], strict=True))
    purpose = "".join(words for number, words in parts if _PURPOSE.fullmatch(number))
    named = dict(parts)
    # The customer's reference has room for 16 characters, but some banks let it run on.
    own = text[4:].partition("\n:")[0].partition(entry.get("id") or "\n")[2]
    mark = str(entry["status"]).upper()
    is_reversal = mark.startswith("R") or entry.get("id") == "NRTI" or _RETURN.search(joined)
    day = entry.get("entry_date") or entry["date"]
    reference = " ".join(f"{own} {purpose or details} {entry.get('non_swift') or ''}".split())
    return Booking(
        place,
        reference,
        mark in ("D", "RC"),
        Status.REVERSED if is_reversal else Status.BOOKED,
        abs(entry["amount"].amount),
        entry["amount"].currency,
        named.get("31"),
        (named.get("32", "") + named.get("33", "")) or None,
        date(day.year, day.month, day.day),
        entry.get("bank_reference") or None,
        hides=int(bool(_BATCH.match(joined)) and not candidates(reference[:REFERENCE_CHARS])),
    )
