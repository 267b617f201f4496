"""What the banks' formats have in common: bookings, and the parts that say what they cover."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import NamedTuple

from semel.statements.model import Span, Status, common, merged

COLUMNS = ("amount", "currency", "account", "name", "date", "bank_reference")
# The clocks of the world run from 12 hours behind UTC to 14 ahead of it.
_BEHIND_SECONDS, _AHEAD_SECONDS = 12 * 3600, 14 * 3600


class Booking(NamedTuple):
    place: str
    reference: str
    is_debit: bool
    status: Status
    # These are the `COLUMNS`. The account and the name are the other party's.
    amount: Decimal | None
    currency: str | None
    account: str | None
    name: str | None
    date: date | None
    bank_reference: str | None
    hides: int = 0  # transfers that it stands for, and that the file does not list


@dataclass(frozen=True)
class Part:
    """One statement of one account, or one page of it. A time without a zone is the bank's."""

    name: str
    account: str
    start: datetime | None
    end: datetime | None
    opening: Decimal | None
    closing: Decimal | None
    booked: Decimal = Decimal(0)  # credits less debits
    number: int | None = None
    page: int | None = None
    is_first_page: bool = True
    is_last_page: bool = True
    created: datetime | None = None


class Coverage(NamedTuple):
    spans: list[Span]
    incomplete: str | None = None
    lacks_zone: bool = False


class _Incomplete(Exception):
    pass


def midnight(day: date, days_later: int = 0) -> datetime:
    return datetime.combine(min(day, date(9999, 1, 1)) + timedelta(days_later), time())


def coverage(parts: Iterable[Part], zone: tzinfo | None) -> Coverage:
    """The time for which every one of the accounts is listed in full."""
    by_account: dict[str, list[Part]] = {}
    for part in parts:
        by_account.setdefault(part.account, []).append(part)
    spans, lacks_zone = None, False
    for of_account in by_account.values():
        try:
            whole = list(_with_pages_joined(of_account))
        except _Incomplete as error:
            return Coverage([], str(error))
        vague = zone is None and any(m and not m.tzinfo for p in whole for m in (p.start, p.end))
        own = _spans(whole, zone or UTC)
        if vague:  # so it counts only where it holds in every time zone
            own = merged(Span(s.start + _BEHIND_SECONDS, s.end - _AHEAD_SECONDS) for s in own)
        spans, lacks_zone = own if spans is None else common(spans, own), lacks_zone or vague
    return Coverage(spans or [], None, lacks_zone)


def _with_pages_joined(parts: list[Part]) -> Iterator[Part]:
    so_far: Part | None = None
    for part in parts:
        if None not in (part.opening, part.closing):
            if (part.opening or 0) + part.booked != part.closing:
                raise _Incomplete(f"The entries of {part.name} do not add up to its balances.")
        if part.is_first_page != (so_far is None) or (so_far and not _is_next_page(so_far, part)):
            raise _Incomplete(f"A page of {(so_far or part).name} is missing or out of order.")
        so_far = replace(part, start=so_far.start, opening=so_far.opening) if so_far else part
        if part.is_last_page:
            yield so_far
            so_far = None
    if so_far is not None:
        raise _Incomplete(f"The last page of {so_far.name} is missing.")


def _is_next_page(before: Part, page: Part) -> bool:
    if None not in (before.closing, page.opening):
        return before.closing == page.opening
    return before.page is not None and page.page == before.page + 1


def _spans(parts: list[Part], zone: tzinfo) -> list[Span]:
    def seconds(moment: datetime) -> float:
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()

    dated = [(Span(seconds(p.start), seconds(p.end)), p) for p in parts if p.start and p.end]
    dated.sort(key=lambda pair: pair[0])
    spans = [span for span, _ in dated]
    # Banks send nothing for a day without bookings, such as a Sunday.
    for (earlier, first), (later, second) in itertools.pairwise(dated):
        follows = first.number is not None and second.number == first.number + 1
        if follows and first.closing is not None and first.closing == second.opening:
            spans.append(Span(earlier.end, later.start))
    written = [seconds(part.created) for part in parts if part.created]
    if len(written) == len(parts):  # a file cannot list what was booked after it was written
        return common(merged(spans), [Span(0.0, max(written))])
    return merged(spans)
