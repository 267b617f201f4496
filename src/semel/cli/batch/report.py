"""What became of each row. It is read from the ledger, so it holds however the run ended."""

from __future__ import annotations

import contextlib
import csv
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from semel.cli import EXIT_FAILED, EXIT_UNFINISHED
from semel.cli.batch.spool import Spool
from semel.cli.batch.survey import RowStatus, statuses
from semel.cli.output import as_text, plain, print_json
from semel.core.command import Command, as_json, shown_result
from semel.core.errors import InvalidInput
from semel.core.rule import FINISHED, State
from semel.runtime.definition import Definition
from semel.runtime.engine import open_existing

NOT_STARTED, CONFLICTING = "not_started", "conflicting"
_COLUMNS = ("line", "key", "state", "result", "reason", "code", "replayed", "id")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_ROWS_SHOWN = 10


def inert(text: str) -> str:
    """Escape a cell, so that no spreadsheet takes it for a formula."""
    text = plain(text)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def require_writable(path: Path, precious: list[Path]) -> None:
    """Check `--out` before anything runs, and without touching the file."""
    if any(path.resolve() == other.resolve() for other in precious):
        raise InvalidInput(f"--out {path} would overwrite a file that this run reads")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"--out {path} is not a plain file; for a pipe, use --json")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InvalidInput(f"--out {path}: its folder is missing or cannot be written")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """The file appears whole or not at all."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".semel-")
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as file:
            yield file
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


class RunReport:
    def __init__(self, action: Definition, began_at: float) -> None:
        self.counts: Counter[str] = Counter()
        self._action = action
        self._began_at = began_at
        self._replayed = 0
        self._troubles: list[str] = []

    async def gather(self, url: str, app: str, spool: Spool, out: Path | None, json: bool) -> None:
        async with open_existing(url) as engine:
            with _replacing(out) if out else contextlib.nullcontext() as file:
                # Every cell is quoted, so a semicolon in one cannot start another in any locale.
                table = csv.writer(file, quoting=csv.QUOTE_ALL) if file else None
                if table:
                    table.writerow(_COLUMNS)
                async for batch in statuses(engine, app, self._action, spool, stories=json):
                    for row_status in batch:
                        self._count(row_status)
                        if table:
                            table.writerow(self._cells(row_status))
                        if json:
                            print_json(self._object(row_status))

    def _is_replay(self, row_status: RowStatus) -> bool:
        return row_status.record is not None and row_status.record.created_at < self._began_at

    def _count(self, row_status: RowStatus) -> None:
        row, record, _ = row_status
        state, reason = _state(row_status)
        self.counts[state] += 1
        if state == State.SUCCEEDED:
            self._replayed += self._is_replay(row_status)
        elif record is not None and len(self._troubles) < _ROWS_SHOWN:
            about = f"  line {row.line}, {row.key}: {state}, id {record.id}"
            self._troubles.append(f"{about}: {reason:.200}" if reason else about)

    def _cells(self, row_status: RowStatus) -> list[object]:
        row, record, differing = row_status
        state, reason = _state(row_status)
        if record is None or differing:
            return [row.line, inert(row.key), state, "", inert(reason or ""), "", "false", ""]
        result = shown_result(record)
        texts = row.key, state, "" if result is None else as_text(result), reason, record.code
        cells = [inert(text or "") for text in texts]
        return [row.line, *cells, as_text(self._is_replay(row_status)), record.id]

    def _object(self, row_status: RowStatus) -> dict[str, Any]:
        row, record, differing = row_status
        if record is None or differing:
            state, reason = _state(row_status)
            return {"line": row.line, "key": row.key, "state": state, "reason": reason}
        command = Command(record, None, self._action.name, self._is_replay(row_status))
        return {"line": row.line, **as_json(command)}

    @property
    def status(self) -> int:
        if self.counts.keys() - {*FINISHED, CONFLICTING}:
            return EXIT_UNFINISHED
        return EXIT_FAILED if self.counts.keys() - {State.SUCCEEDED} else 0

    def lines(self) -> Iterator[str]:
        counts = self.counts
        earlier = f" ({self._replayed:,} from earlier runs)" if self._replayed else ""
        parts = [f"{counts[State.SUCCEEDED]:,} succeeded{earlier}"]
        for state in (*State, CONFLICTING, NOT_STARTED):
            if counts[state] and state != State.SUCCEEDED:
                parts.append(f"{counts[state]:,} {state.replace('_', ' ')}")
        yield ", ".join(parts) + "."
        yield from self._troubles
        quiet = counts[State.SUCCEEDED] + counts[NOT_STARTED]
        if more := counts.total() - quiet - len(self._troubles):
            yield f"  and {more:,} more; --out results.csv lists them all"
        if counts[State.IN_DOUBT]:
            yield "A row in doubt may have happened. `semel show ID` says how to settle it."
        if counts[State.HELD]:
            yield "A held row waits for `semel approve ID`."
        if counts[State.FAILED]:
            yield "A failed row did not happen. It runs again only after `semel retry ID`."
        if self.status == EXIT_UNFINISHED:
            yield "Run the same command again to carry on; no row happens twice."


def _state(row_status: RowStatus) -> tuple[str, str | None]:
    if row_status.record is None:
        return NOT_STARTED, None
    if row_status.differing:
        return CONFLICTING, row_status.conflict
    return row_status.record.state, row_status.record.reason
