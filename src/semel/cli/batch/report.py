"""What became of each row. It is read from the ledger, so it holds however the run ended."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from semel.cli import EXIT_FAILED, EXIT_UNFINISHED
from semel.cli.batch.spool import Spool
from semel.cli.batch.survey import RowStatus, statuses
from semel.cli.batch.validation import Validation
from semel.cli.output import as_text, print_json
from semel.cli.table_output import writing
from semel.core.command import Command, as_json, shown_result
from semel.core.payload import MASK
from semel.core.rule import FINISHED, State
from semel.runtime.definition import Definition
from semel.runtime.engine import open_existing
from semel.tabular.rows import Cell

NOT_STARTED, CONFLICTING = "not_started", "conflicting"
_COLUMNS = ("line", "key", "state", "result", "reason", "code", "replayed", "id")
_ROWS_SHOWN = 10


class _OwnColumns:
    """The file's own cells, read again in step with the results."""

    def __init__(self, validation: Validation) -> None:
        self._columns = validation.columns
        self._rows = iter(validation.table)
        # Programs read our columns by name, so one of the file's must not take such a name.
        self.names = [f"{n} (file)" if n.casefold() in _COLUMNS else n for n in self._columns]

    def cells(self, line: int) -> list[Cell]:
        row = next(row for row in self._rows if row.line == line)
        cells = map(as_text, row.cells) if row.is_json else row.cells
        by_name = dict(zip(row.names, cells, strict=False))
        return [MASK if secret else by_name.get(name, "") for name, secret in self._columns.items()]


class RunReport:
    def __init__(self, action: Definition, validation: Validation, began_at: float) -> None:
        self.counts: Counter[str] = Counter()
        self._action = action
        self._validation = validation
        self._began_at = began_at
        self._replayed = 0
        self._troubles: list[str] = []

    async def gather(self, url: str, app: str, spool: Spool, out: Path | None, json: bool) -> None:
        own = _OwnColumns(self._validation)
        async with open_existing(url) as engine:
            with writing(out) if out else contextlib.nullcontext() as write:
                if write:
                    write([*_COLUMNS, *own.names])
                async for batch in statuses(engine, app, self._action, spool, stories=json):
                    for row_status in batch:
                        self._count(row_status)
                        if write:
                            write([*self._cells(row_status), *own.cells(row_status.row.line)])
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
            about = (
                f"  {self._validation.table.unit} {row.line}, {row.key}: {state}, id {record.id}"
            )
            self._troubles.append(f"{about}: {reason:.200}" if reason else about)

    def _cells(self, row_status: RowStatus) -> list[Cell]:
        row, record, differing = row_status
        state, reason = _state(row_status)
        if record is None or differing:
            return [Decimal(row.line), row.key, state, "", reason or "", "", "false", ""]
        result = shown_result(record)
        texts = row.key, state, "" if result is None else as_text(result), reason, record.code
        cells = [text or "" for text in texts]
        return [Decimal(row.line), *cells, as_text(self._is_replay(row_status)), record.id]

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
