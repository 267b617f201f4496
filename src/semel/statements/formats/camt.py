"""ISO 20022 camt.053, from version 2 on. It is read as a stream, so its size does not matter."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import IO, TYPE_CHECKING

from semel import extras
from semel.core.errors import InvalidInput
from semel.core.limits import NESTING
from semel.statements.formats.bookings import Booking, Part, midnight
from semel.statements.model import Status
from semel.tabular.files import LINE_CHARS, Copy

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# In memory at once. An entry or a transfer is dropped as soon as it has been read.
MOST_ELEMENTS = 200_000
_AMOUNT = re.compile(r"[0-9]{1,18}(\.[0-9]{0,18})?|\.[0-9]{1,18}")
_OTHER_MESSAGES = {
    "BkToCstmrAcctRpt": "an intraday report (camt.052)",
    "BkToCstmrDbtCdtNtfctn": "a notification (camt.054)",
    "BkToCstmrStmtV01": "version 1 of camt.053",
}
# What was ordered comes first, as fees and conversion change what is booked.
_AMOUNTS = ("AmtDtls/InstdAmt/Amt", "AmtDtls/TxAmt/Amt", "Amt")
_BATCH_IDS = ("MsgId", "PmtInfId")


def is_camt(copy: Copy) -> bool:
    return copy.beginning.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def read(copy: Copy) -> Iterator[Booking | Part]:
    extras.require("Reading camt.053", "files", "defusedxml")
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    reader = _Reader(copy.rewound())
    try:
        for event, element in iterparse(reader, ("start", "end"), forbid_dtd=True):
            if event == "start":
                reader.enter(element)
            elif (finish := reader.leave(element)) is not None:
                yield from finish
    except DefusedXmlException:
        raise InvalidInput("it has a document type, which no statement needs") from None
    except (SyntaxError, LookupError, ValueError) as error:  # also an encoding that is unknown
        raise InvalidInput(f"it is not well-formed XML: {error!s:.200}") from None
    if not reader.statements:
        raise InvalidInput("it is XML, but holds no camt.053 statement")


@dataclass
class _Entry:
    """An entry is booked once, and may stand for many transfers."""

    element: Element
    place: str
    transfers: int = 0
    first: Element | None = None  # kept until it is known whether it is the only one


class _Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self.statements = 0
        self._file = file
        self._bytes_held = 0  # read since anything was dropped
        self._entries = 0
        self._path: list[Element] = []
        self._held = 0
        self._entry: _Entry | None = None
        self._booked = Decimal(0)
        self._header: Element | None = None

    def read(self, size: int = -1) -> bytes:
        """For the parser, which would keep a text or an attribute of any length."""
        if self._bytes_held > LINE_CHARS:
            raise self._too_large()
        self._bytes_held += len(block := self._file.read(size))
        return block

    def _too_large(self) -> InvalidInput:
        return InvalidInput(f"near entry {self._entries + 1}, it is too deep or too large")

    def enter(self, element: Element) -> None:
        element.tag = tag = element.tag.rpartition("}")[2]  # each version has its own namespace
        self._path.append(element)
        self._held += 1
        if len(self._path) > NESTING or self._held > MOST_ELEMENTS:
            raise self._too_large()
        if tag in _OTHER_MESSAGES:
            raise InvalidInput(
                f"it is {_OTHER_MESSAGES[tag]}; ask the bank for camt.053.001.02 or later"
            )
        if tag == "Ntry":
            self._entries += 1
            self._entry = _Entry(element, f"entry {self._entries}")

    def leave(self, element: Element) -> list[Booking] | list[Part] | None:
        self._path.pop()
        found: list[Booking] | list[Part]
        if element.tag == "GrpHdr":
            self._header = element
            return None
        if element.tag == "TxDtls" and self._entry is not None:
            found = self._end_transfer(self._entry, element)
        elif element.tag == "Ntry" and self._entry is not None:
            found, self._entry = self._end_entry(self._entry), None
        elif element.tag == "Stmt":
            self.statements += 1
            found, self._booked = [_part(element, self._header, self._booked)], Decimal(0)
        elif element.tag == "NtryDtls" and not len(element):
            found = []
        else:
            return None
        self._held -= sum(1 for _ in element.iter())
        self._bytes_held = 0
        if self._path:
            self._path[-1].remove(element)
        return found

    def _end_transfer(self, entry: _Entry, transfer: Element) -> list[Booking]:
        entry.transfers += 1
        if entry.first is None:
            entry.first = transfer
            return []
        ready = [(1, entry.first)] if entry.transfers == 2 else []
        return [_in_a_batch(entry, *each) for each in (*ready, (entry.transfers, transfer))]

    def _end_entry(self, entry: _Entry) -> list[Booking]:
        element, first = entry.element, entry.first
        if _status(element) != Status.PENDING:
            self._booked += _signed(element, entry.place)
        hides = _unlisted(entry)
        batch = _texts(element, *(f"NtryDtls/Btch/{name}" for name in _BATCH_IDS))
        if entry.transfers <= 1:
            own = [] if first is None else _texts(first, "Refs", "RmtInf", "AddtlTxInf")
            texts = [*own, *batch, *_texts(element, "AddtlNtryInf", "NtryRef")]
            return [_booking(element, first, entry.place, texts, alone=True)._replace(hides=hides)]
        # An action may have sent the whole batch, with its token as the batch's id.
        assert first is not None
        batch += _texts(first, *(f"Refs/{name}" for name in _BATCH_IDS))
        whole = _booking(element, None, entry.place, batch, alone=True)
        status = Status.IF_KNOWN if whole.status == Status.BOOKED else Status.PENDING
        return [whole._replace(status=status, hides=hides)]


def _unlisted(entry: _Entry) -> int:
    """A batch need not state its size. It is then of more than one, unless it names its one."""
    batches = entry.element.findall("NtryDtls/Btch")
    names_one = entry.first is not None and _texts(entry.first, "Refs/EndToEndId", "RmtInf")
    unstated = 0 if names_one or entry.transfers > 1 else 2
    sizes = (_whole(batch.findtext("NbOfTxs")) or unstated for batch in batches)
    return max(0, sum(sizes) - max(entry.transfers, 1))


def _in_a_batch(entry: _Entry, number: int, transfer: Element) -> Booking:
    own = [each for each in transfer.iterfind("Refs/*") if each.tag not in _BATCH_IDS]
    texts = [text for each in own for text in _texts(each, ".")]
    texts += _texts(transfer, "RmtInf", "AddtlTxInf")
    return _booking(entry.element, transfer, f"{entry.place}.{number}", texts, alone=False)


def _booking(
    entry: Element, transfer: Element | None, place: str, texts: list[str], *, alone: bool
) -> Booking:
    holders = [entry] if transfer is None else [transfer, entry]
    is_debit = _first(holders, "CdtDbtInd") == "DBIT"
    priced = holders if alone else holders[:1]
    amount = next((a for h in priced for p in _AMOUNTS if (a := h.find(p)) is not None), None)
    status = _status(entry)
    if transfer is not None and transfer.find("RtrInf") is not None:
        status = Status.REVERSED
    party = "RltdPties/Cdtr" if is_debit else "RltdPties/Dbtr"
    booked = _first(holders, "BookgDt/Dt", "BookgDt/DtTm")
    return Booking(
        place,
        " ".join(text for text in texts if text != "NOTPROVIDED"),
        is_debit,
        status,
        None if amount is None else _amount(amount.text, place),
        None if amount is None else amount.get("Ccy"),
        _first(holders, f"{party}Acct/Id/IBAN", f"{party}Acct/Id/Othr/Id"),
        _first(holders, f"{party}/Nm", f"{party}/Pty/Nm"),
        _day(booked, place) if booked else None,
        _first(holders, "Refs/AcctSvcrRef", "AcctSvcrRef"),
    )


def _status(entry: Element) -> Status:
    if _first([entry], "Sts/Cd", "Sts/Prtry", "Sts") not in ("BOOK", None):
        return Status.PENDING
    return Status.REVERSED if _first([entry], "RvslInd") in ("true", "1") else Status.BOOKED


def _part(statement: Element, header: Element | None, booked: Decimal) -> Part:
    name = f"the statement {_first([statement], 'Id') or ''!r:.60}"
    holders = [statement] if header is None else [statement, header]
    balances = {_first([b], "Tp/CdOrPrtry/Cd"): b for b in statement.iterfind("Bal")}
    page = _whole(_first(holders, "StmtPgntn/PgNb", "MsgPgntn/PgNb"))
    is_last = _first(holders, "StmtPgntn/LastPgInd", "MsgPgntn/LastPgInd") not in ("false", "0")
    opening, closing = balances.get("OPBD", balances.get("PRCD")), balances.get("CLBD")
    start, end = _period(statement, opening, closing, name)
    created = _first(holders, "CreDtTm")
    # A page may repeat the balances of the whole statement, which its own entries do not explain.
    is_whole = (page or 1) <= 1 and is_last
    return Part(
        name,
        _first([statement], "Acct/Id/IBAN", "Acct/Id/Othr/Id") or "",
        start,
        end,
        _signed(opening, name) if is_whole and opening is not None else None,
        _signed(closing, name) if is_whole and closing is not None else None,
        booked,
        _whole(_first([statement], "ElctrncSeqNb", "LglSeqNb")),
        page,
        is_first_page=(page or 1) <= 1,
        is_last_page=is_last,
        created=_moment(created, name) if created else None,
    )


def _period(
    statement: Element, opening: Element | None, closing: Element | None, place: str
) -> tuple[datetime | None, datetime | None]:
    first, last = (_first([statement], f"FrToDt/{side}DtTm") for side in ("Fr", "To"))
    if first and last:
        end = _moment(last, place)
        if (end.minute, end.second) == (59, 59):  # which is meant to reach the next statement
            end = end.replace(microsecond=0) + timedelta(seconds=1)
        return _moment(first, place), end
    since, until = (
        None if balance is None else _first([balance], "Dt/Dt", "Dt/DtTm")
        for balance in (opening, closing)
    )
    start_day, end_day = since and _day(since, place), until and _day(until, place)
    # Many banks date the opening balance by the day that the previous statement closed.
    is_previous = bool(start_day) and start_day != end_day
    return (
        midnight(start_day, is_previous) if start_day else None,
        midnight(end_day, 1) if end_day else None,
    )


def _texts(holder: Element, *paths: str) -> list[str]:
    found = (each for path in paths for each in holder.iterfind(path))
    return [text.strip() for each in found for text in each.itertext() if text.strip()]


def _first(holders: list[Element], *paths: str) -> str | None:
    texts = (holder.findtext(path, "").strip() for holder in holders for path in paths)
    return next(filter(None, texts), None)


def _signed(holder: Element, place: str) -> Decimal:
    amount = _amount(holder.findtext("Amt"), place)
    return -amount if _first([holder], "CdtDbtInd") == "DBIT" else amount


def _amount(text: str | None, place: str) -> Decimal:
    if not _AMOUNT.fullmatch(text := (text or "").strip()):
        raise InvalidInput(f"{place}: {text!r:.60} is not an amount")
    return Decimal(text)


def _whole(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*[0-9]{1,18}\s*", text) else None


def _moment(text: str, place: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"{place}: {text!r:.60} is not a time") from None
    if not 1900 <= moment.year <= 9000:
        raise InvalidInput(f"{place}: {text!r:.60} is too far from now")
    return moment


def _day(text: str, place: str) -> date:
    return _moment(text[:10], place).date()
