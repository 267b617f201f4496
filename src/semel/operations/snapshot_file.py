"""The snapshot's form: a header, a line for each row, and a last line with their checksum.

The checksum is of the values, not of their spelling, so an editor's line endings do no harm.
"""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from semel.core.errors import InvalidInput
from semel.core.record import ADDED_COLUMNS
from semel.store.copying import COMMANDS, SnapshotRow
from semel.store.database import FORMAT

VERSION = 1
LINE_CHARS = 64 * 1024 * 1024
_MARK = "semel"


class Header(NamedTuple):
    snapshot: str
    version: int
    ledgerFormat: int
    ledgerId: str
    exportedAt: str
    liveWorkers: int


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode() + b"\n"


def _whole_if_possible(number: Any) -> Any:
    """JSON does not tell 1.0 from 1, and nor do the tools that rewrite it."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


class Writer:
    def __init__(self, file: IO[bytes], ledger_id: str, at: str, live_workers: int) -> None:
        self._file = file
        self._sum = hashlib.sha256()
        self._write(Header(_MARK, VERSION, FORMAT, ledger_id, at, live_workers)._asdict())

    def _write(self, value: Any) -> None:
        line = _canonical(value)
        if len(line) > LINE_CHARS:
            raise InvalidInput(f"a row is over the limit of {LINE_CHARS:,} characters")
        self._sum.update(line)
        self._file.write(line)

    def add(self, table: str, row: dict[str, Any]) -> None:
        self._write({"table": table, "row": {k: _whole_if_possible(v) for k, v in row.items()}})

    def end(self) -> None:
        self._write({"sha256": self._sum.hexdigest()})
        self._file.flush()


class Reader:
    """Nothing that it yields can be trusted until it has been read to its end."""

    def __init__(self, file: IO[str], name: str) -> None:
        file.seek(0)
        self._file = file
        self._name = name
        self._lines = self._parsed()
        number, first = next(self._lines, (0, None))
        if not number:
            raise InvalidInput(f"{name} is empty")
        if not isinstance(first, dict) or first.get("snapshot") != _MARK:
            raise self._refusal(number, "this is not the header that `semel export` writes")
        for field, newest in (("version", VERSION), ("ledgerFormat", FORMAT)):
            if isinstance(found := first.get(field), int) and found > newest:
                raise InvalidInput(
                    f"{name} was written by a newer semel: its {field} is {found}, and this "
                    f"release reads up to {newest}. Upgrade semel to import it"
                )
        if first.keys() != set(Header._fields):
            raise self._refusal(number, f"the header must have {', '.join(Header._fields)}")
        self.header = Header(**first)
        self._sum = hashlib.sha256(_canonical(first))

    def _refusal(self, number: int, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._name}, line {number:,}: {cause}")

    def _parsed(self) -> Iterator[tuple[int, Any]]:
        decode = json.JSONDecoder(parse_float=lambda text: _whole_if_possible(float(text))).decode
        for number in itertools.count(1):
            try:
                line = self._file.readline(LINE_CHARS + 1)
            except UnicodeError:
                cause = "is not UTF-8 text; it may be compressed, or saved as UTF-16"
                raise InvalidInput(f"{self._name} {cause}") from None
            if not line:
                return
            if len(line) > LINE_CHARS:
                raise self._refusal(number, f"it is over the limit of {LINE_CHARS:,} characters")
            try:
                value = None if line.isspace() else (number, decode(line))
            except (ValueError, RecursionError):
                cut = number > 1 and not line.endswith("\n")
                cause = "the file is cut off" if cut else "it is not one whole JSON value"
                raise self._refusal(number, cause) from None
            if value is not None:
                yield value

    def entries(self) -> Iterator[SnapshotRow]:
        number = 1
        for number, value in self._lines:
            match value:
                case {"table": str(table), "row": dict(row)}:
                    line = _canonical(value)
                    self._sum.update(line)
                    if table == COMMANDS and self.header.ledgerFormat != FORMAT:
                        row = ADDED_COLUMNS | row
                    yield SnapshotRow(f"{self._name}, line {number:,}", table, row, len(line))
                case {"sha256": checksum}:
                    if checksum != self._sum.hexdigest():
                        raise self._refusal(number, "the checksum differs: the file was altered")
                    for extra, _ in self._lines:
                        raise self._refusal(extra, "there is more after the snapshot's end")
                    return
                case _:
                    raise self._refusal(number, "it is neither a row nor the snapshot's end")
        raise self._refusal(number, "the file is cut off after this line")
