"""Reading an uploaded statement, reporting on it, and applying the report that a person has seen.

The server keeps nothing between the two. The browser sends the files again with a digest of the
report, and nothing is applied unless they still give that report. So any server can take either.
"""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import io
import itertools
import json
import tempfile
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import date
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from semel.core.durations import seconds
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.limits import REASON_CHARS, storable
from semel.core.statement import LISTS, StatementReport
from semel.operations import statements
from semel.operations.statements import Choices, Files
from semel.runtime.deciding import signature
from semel.runtime.definition import Definition
from semel.tabular.files import Copy, checked_encoding, copied
from semel.tabular.locales import locale_named
from semel.tabular.parameters import sources_of
from semel.tabular.table import MOST_SKIPPED, Reading
from semel.web.api import wire
from semel.web.api.models import ResponseBody
from semel.web.console import wording
from semel.web.console.rendering import HEADERS, Visit, fragment

T = TypeVar("T")

MOST_BYTES = 64 * 1024**2
MOST_AT_ONCE = 2
ITEMS_SHOWN = 500  # of each list
_PIECE_ENTRIES = 1_000
_Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(9000, 1, 1))]
_Skipped = Annotated[int, Field(ge=0, le=MOST_SKIPPED)]


class _File(BaseModel):
    name: str
    size: Annotated[int, Field(ge=0)]


class _Upload(BaseModel, extra="forbid"):
    """The first line of the body. The files' bytes follow it, one after another."""

    files: Annotated[list[_File], Field(min_length=1, max_length=statements.MOST_FILES)]
    action: str
    reference: str = ""  # one on each line, as in `columns`
    columns: str = ""
    result: str | None = None
    first: _Day | None = None
    last: _Day | None = None
    timezone: str | None = None
    lag: str = "1d"
    direction: Literal["debit", "credit"] | None = None
    sheet: str | None = None
    encoding: str | None = None
    locale: str | None = None
    skip_first: _Skipped = 0
    skip_last: _Skipped = 0
    # To apply it.
    seen: str | None = None  # the digest of the report
    retry: bool = False
    note: Annotated[str | None, Field(max_length=REASON_CHARS)] = None


class _Report(ResponseBody):
    html: str
    seen: str  # to send back with the order to apply it


class Uploads:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(MOST_AT_ONCE)

    async def answer(self, visit: Visit) -> Response:
        visit.require_operator()
        if self._places.locked():
            raise HTTPException(429, f"{MOST_AT_ONCE} statements are being read; try again shortly")
        async with self._places:
            with contextlib.ExitStack() as stack:
                # A workbook's reader must stay on the thread that opened it.
                thread = ThreadPoolExecutor(1, "semel-statement")
                stack.callback(thread.shutdown, wait=False)
                upload, copies = await _received(visit, stack)
                return await _settle(visit, upload, copies, thread)


async def _received(visit: Visit, stack: contextlib.ExitStack) -> tuple[_Upload, list[Copy]]:
    body = io.BytesIO(await wire.read_body(visit.request, MOST_BYTES))
    try:
        upload = _Upload.model_validate_json(body.readline())
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None
    copies = []
    for file in upload.files:
        if len(content := body.read(min(file.size, MOST_BYTES))) != file.size:
            raise InvalidInput(f"{file.name!r:.80} did not arrive whole; choose it again")
        target = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        name = storable(file.name)
        copies.append(await asyncio.to_thread(copied, name, io.BytesIO(content), target))
    return upload, copies


async def _settle(visit: Visit, upload: _Upload, copies: list[Copy], thread: Executor) -> Response:
    action = visit.engine.registry.require(upload.action)
    files = Files(copies, action, _choices(upload, action))
    assert isinstance(files.statement.entries, Iterable)
    files.statement.entries = _read_in(thread, files.statement.entries)
    lag = seconds(upload.lag, "--lag")
    found = await statements.examine(visit.engine, action, files.statement, lag)
    report = statements.report(found)
    digest = await asyncio.to_thread(_digest_of, report)
    earlier = await statements.first_application(found)
    if upload.seen == digest:
        by = signature(visit.holder.name, upload.note, None)
        report = await statements.apply_to_ledger(found, by, retry=upload.retry)
    fate = ("try again" if upload.retry else "stop") if report.applied else "stop, or try again"
    facts = {
        "report": report,
        "action": action.name,
        "about": [*statements.about_the_files(files, lambda at: wording.stamp(at, visit.zone))],
        "meanings": {name: text.format(fate) for name, text in statements.MEANINGS.items()},
        "lists": {name: [*itertools.islice(getattr(report, name), ITEMS_SHOWN)] for name in LISTS},
        "has_findings": any(report.counts[kind] for kind in statements.KINDS),
        "is_stale": upload.seen not in (None, digest),
        "earlier": earlier,
    }
    html = fragment(visit, "report.html", "report_of", facts)
    return wire.json_response(_Report(html=html, seen=digest), 200, HEADERS)


async def _read_in(thread: Executor, entries: Iterable[T]) -> AsyncIterator[T]:
    """Parsing a large file would hold up the handlers that share this event loop."""
    loop, remaining = asyncio.get_running_loop(), iter(entries)
    while piece := await loop.run_in_executor(
        thread, list, itertools.islice(remaining, _PIECE_ENTRIES)
    ):
        for entry in piece:
            yield entry


def _digest_of(report: StatementReport) -> str:
    """A digest of what the person approves. It leaves out the lists that change no outcome."""
    digest = hashlib.sha256(json.dumps([report.digest, bool(report.warning)]).encode())
    for name in (name for name in LISTS if name not in ("agreed", "undecided")):
        for item in getattr(report, name):
            digest.update(json.dumps([name, item.id, item.places]).encode())
    return digest.hexdigest()


def _choices(upload: _Upload, action: Definition) -> Choices:
    reading = Reading(
        upload.sheet,
        upload.encoding and checked_encoding(upload.encoding),
        locale_named(upload.locale) if upload.locale else None,
        upload.skip_first,
        upload.skip_last,
    )
    sources = sources_of(_lines(upload.columns), action.name, action.codec.parameters)
    when = (
        _covers(upload.first, upload.last),
        statements.zone_named(upload.timezone, "the time zone"),
    )
    return Choices(
        reading, _lines(upload.reference), sources, upload.result, upload.direction, *when
    )


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _covers(first: date | None, last: date | None) -> tuple[date, date] | None:
    if first is None and last is None:
        return None
    if first is None or last is None:
        raise InvalidInput("give both the first and the last day that it covers, or neither")
    if first > last:
        raise InvalidInput("the last day that it covers is before the first")
    return first, last
