"""Validates a whole file into a spool. One fault anywhere refuses all of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from semel.cli.arguments import Arguments
from semel.cli.batch.layout import BadRow, KeyTemplate, Layout
from semel.cli.batch.lookalikes import DIFFERENCE, as_seen
from semel.cli.batch.spool import Spool
from semel.cli.batch.totals import Totals
from semel.cli.output import counted, plain
from semel.core.errors import InvalidInput
from semel.tabular.files import Copy
from semel.tabular.parameters import Source
from semel.tabular.rows import FileRow
from semel.tabular.table import Reading, Table

FAULTS_SHOWN = 20
_COLUMNS_KEPT = 1_000
_UNUSED_SHOWN = 50
_LAYOUTS_KEPT = 256


class Validation:
    def __init__(
        self,
        copy: Copy,
        reading: Reading,
        key: KeyTemplate,
        arguments: Arguments,
        sources: Mapping[str, Source],
        subject: KeyTemplate | None = None,
    ) -> None:
        required = [n for n, p in arguments.parameters.items() if p.required and n not in sources]
        mapped = [source.column for source in sources.values() if source.column]
        needed = dict.fromkeys(
            [*required, *mapped, *key.columns, *(subject.columns if subject else ())]
        )
        self._subject = subject
        self.table = Table(copy, needed, reading, has_secrets=arguments.has_secrets)
        self.columns: dict[str, bool] = {}  # all that the file has, and whether each is secret
        self.unused: list[str] = []
        self.remarks: list[str] = []
        self.key, self._arguments, self._sources = key, arguments, sources
        self._faults: list[tuple[int, str]] = []
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._suspects: set[str] = set()
        self._totals = Totals()
        self._last_line = 0

    def fill(self, spool: Spool, *, keep_last: bool) -> None:
        name, unit = self.table.name, self.table.unit
        self._see_columns()
        self._take_rows(spool)
        if not self._faults and not keep_last:
            self._look_for_a_total()
        if faults := sorted([*self._faults, *self._repeats(spool)])[:FAULTS_SHOWN]:
            count = f"{FAULTS_SHOWN} or more faults"
            count = count if len(faults) == FAULTS_SHOWN else counted(len(faults), "fault")
            lines = (plain(f"  {unit} {line}{cause}") for line, cause in faults)
            raise InvalidInput("\n".join([f"{name} has {count}; nothing was accepted", *lines]))
        if not spool.count:
            raise InvalidInput(f"{name} has no rows")
        if skipped := self.table.skipped:
            self.remarks.append(f"Left out by --skip-last: {unit} {skipped[0]} and what follows.")

    def _see_columns(self) -> None:
        for row in self.table:
            self._last_line = row.line
            if not (row.fault or row.is_json or row.above_header):
                self._layout(row).see(f"{self.table.unit} {row.line}", row)

    def _take_rows(self, spool: Spool) -> None:
        seen: set[int] = set()  # hashes, as the keys themselves may not fit in memory
        for row in self.table:
            try:
                key = self._take(row, spool)
            except BadRow as error:
                if not row.above_header:
                    self._note(row, error.causes)
                if len(self._faults) >= FAULTS_SHOWN:
                    break
                continue
            if hash(key := as_seen(key)) in seen and len(self._suspects) < FAULTS_SHOWN * 2:
                self._suspects.add(key)
            seen.add(hash(key))
        spool.flush()

    def _take(self, row: FileRow, spool: Spool) -> str:
        if row.fault:
            raise BadRow([f": {row.fault}"])
        layout = self._layout(row)
        key = layout.key(row)
        args, amounts = layout.arguments(row)
        if row.above_header:
            cause = "it reads as a row, but is above the header; move it down, or pass --skip-first"
            self._faults.append((row.line, f": {cause} {row.line}"))
            raise BadRow([])
        spool.add(row.line, key, layout.subject(row), args)
        if not row.is_json:
            self._totals.add(row, amounts)
        return key

    def _note(self, row: FileRow, causes: list[str]) -> None:
        if row.line == self._last_line and not row.is_json:
            causes[-1] += " (to leave out a total or a footer, pass --skip-last 1)"
        self._faults += [(row.line, cause) for cause in causes]

    def _look_for_a_total(self) -> None:
        if (total := self._totals.total()) is None:
            return
        said = f"its {total.parameter} is the sum of the rows above"
        if total.is_likely:
            remedy = "pass --skip-last 1 if it is their total, or --keep-last to run it too"
            self._faults.append((total.line, f": {said}; {remedy}"))
        else:
            remedy = "If it is their total, stop and pass --skip-last 1."
            self.remarks.append(f"Mind {self.table.unit} {total.line}: {said}. {remedy}")

    def _layout(self, row: FileRow) -> Layout:
        if layout := self._layouts.get(row.names):
            return layout
        try:
            layout = Layout(
                row, self.key, self._subject, self._arguments, self._sources, self.table.locale
            )
        except BadRow as error:
            if row.is_json:
                raise
            raise InvalidInput(
                plain(f"{self.table.name}: in the header{error.causes[0]}")
            ) from None
        if len(self._layouts) >= _LAYOUTS_KEPT:
            self._layouts.clear()
        self._layouts[row.names] = layout
        self.unused = list(dict.fromkeys([*self.unused, *layout.unused]))[:_UNUSED_SHOWN]
        for index, name in enumerate(row.names):
            if name and (name in self.columns or len(self.columns) < _COLUMNS_KEPT):
                self.columns[name] = self.columns.get(name) or index in layout.secret_places
        return layout

    def _repeats(self, spool: Spool) -> Iterator[tuple[int, str]]:
        firsts: dict[str, tuple[int, str]] = {}
        count, unit = 0, self.table.unit
        for batch in spool.batches() if self._suspects else ():
            for line, key, *_ in batch:
                if (seen := as_seen(key)) not in self._suspects:
                    continue
                first_line, first = firsts.setdefault(seen, (line, key))
                if first_line != line:
                    columns = ", ".join(self.key.columns)
                    cause = f"the key {key!r} is repeated from {unit} {first_line}"
                    if key != first:
                        cause = f"the key {key!a} differs from {first!a} on {unit} {first_line}"
                        cause += f" {DIFFERENCE}"
                    yield line, f", column {columns}: {cause}"
                    count += 1
            if count >= FAULTS_SHOWN:
                return
