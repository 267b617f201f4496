"""Validates a whole file into a spool. One fault anywhere refuses all of it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from semel.cli.arguments import Arguments
from semel.cli.batch import reader
from semel.cli.batch.layout import BadRow, KeyTemplate, Layout
from semel.cli.batch.lookalikes import DIFFERENCE, as_seen
from semel.cli.batch.spool import Spool
from semel.cli.output import counted, plain
from semel.core.errors import InvalidInput
from semel.core.spelling import suggestion

MOST_ROWS = 10_000_000
FAULTS_SHOWN = 20
_UNUSED_SHOWN = 50
_LAYOUTS_KEPT = 256


def validate(path: Path, key: KeyTemplate, arguments: Arguments, spool: Spool) -> list[str]:
    """Fill the spool, and return the columns that were not used."""
    required = [name for name, parameter in arguments.parameters.items() if parameter.required]
    check = _Check(key, arguments, spool)
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            before = os.fstat(file.fileno())
            check.take(reader.entries(file, dict.fromkeys([*required, *key.columns])))
            after = os.fstat(file.fileno())
    except reader.NoHeader as error:
        raise InvalidInput(plain(f"{path}, {_about_header(error, arguments)}")) from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    except OSError as error:
        place = error.filename or f"copying {path} to the temporary folder"
        raise InvalidInput(f"{place}: {error.strerror}") from None
    changed = (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
    if changed and stat.S_ISREG(after.st_mode):
        raise InvalidInput(f"{path} changed while it was being read; nothing was accepted")
    if faults := sorted([*check.faults, *check.repeats()])[:FAULTS_SHOWN]:
        count = f"{FAULTS_SHOWN} or more faults"
        count = count if len(faults) == FAULTS_SHOWN else counted(len(faults), "fault")
        lines = (plain(f"  line {line}{cause}") for line, cause in faults)
        raise InvalidInput("\n".join([f"{path} has {count}; nothing was accepted", *lines]))
    if not spool.count:
        raise InvalidInput(f"{path} has no rows")
    return list(check.unused)


def _about_header(error: reader.NoHeader, arguments: Arguments) -> str:
    text = f"line {error.line}: the header has no column {', '.join(error.missing)}"
    if arguments.has_secrets:  # that line may be a row of data
        return text
    found = ", ".join(name.strip() for name in error.names)
    return f"{text} (it has: {found:.300}){suggestion(error.missing[0], error.names)}"


class _Check:
    def __init__(self, key: KeyTemplate, arguments: Arguments, spool: Spool) -> None:
        self.faults: list[tuple[int, str]] = []
        self.unused: dict[str, None] = {}
        self._key, self._arguments, self._spool = key, arguments, spool
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._suspects: set[str] = set()

    def take(self, entries: Iterable[reader.FileRow]) -> None:
        seen: set[int] = set()  # hashes, as the keys themselves may not fit in memory
        for entry in entries:
            if self._spool.count >= MOST_ROWS:
                raise InvalidInput(f"it has more than {MOST_ROWS:,} rows; split it")
            try:
                if entry.fault:
                    raise BadRow([f": {entry.fault}"])
                layout = self._layouts.get(entry.names) or self._new_layout(entry)
                key = layout.key(entry)
                args = layout.arguments(entry)
            except BadRow as error:
                if not entry.above_header:
                    self.faults += [(entry.line, cause) for cause in error.causes]
                if len(self.faults) >= FAULTS_SHOWN:
                    break
                continue
            if entry.above_header:
                cause = ": it reads as a row, but is above the header; move it down or remove it"
                self.faults.append((entry.line, cause))
                continue
            self._spool.add(entry.line, key, args)
            key = as_seen(key)
            if hash(key) in seen and len(self._suspects) < FAULTS_SHOWN * 2:
                self._suspects.add(key)
            seen.add(hash(key))
        self._spool.flush()

    def _new_layout(self, entry: reader.FileRow) -> Layout:
        try:
            layout = Layout(entry.names, self._key, self._arguments)
        except BadRow as error:
            if entry.separator is None:
                raise
            raise InvalidInput(plain(f"in the header{error.causes[0]}")) from None
        if len(self._layouts) >= _LAYOUTS_KEPT:
            self._layouts.clear()
        self._layouts[entry.names] = layout
        self.unused |= dict.fromkeys(layout.unused[: _UNUSED_SHOWN - len(self.unused)])
        return layout

    def repeats(self) -> Iterator[tuple[int, str]]:
        firsts: dict[str, tuple[int, str]] = {}
        count = 0
        for batch in self._spool.batches() if self._suspects else ():
            for line, key, _ in batch:
                if (seen := as_seen(key)) not in self._suspects:
                    continue
                first_line, first = firsts.setdefault(seen, (line, key))
                if first_line != line:
                    columns = ", ".join(self._key.columns)
                    cause = f"the key {key!r} is repeated from line {first_line}"
                    if key != first:
                        cause = f"the key {key!a} differs from {first!a} on line {first_line}"
                        cause += f" {DIFFERENCE}"
                    yield line, f", column {columns}: {cause}"
                    count += 1
            if count >= FAULTS_SHOWN:
                return
