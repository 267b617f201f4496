"""A private copy of a user's file, which can be read many times and cannot change meanwhile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from semel.core.errors import InvalidInput

FILE_BYTES = 4 * 1024**3
LINE_CHARS = 4 * 1024 * 1024
_BLOCK_BYTES = 1024 * 1024
_UNDECODED = re.compile("[\udc80-\udcff]")


class Copy(NamedTuple):
    name: str
    file: IO[bytes]
    digest: str  # SHA-256
    beginning: bytes

    def rewound(self) -> IO[bytes]:
        self.file.seek(0)
        return self.file

    def lines(self, encoding: str | None) -> Iterator[str]:
        """With their line ends. One reader at a time."""
        os.lseek(self.file.fileno(), 0, os.SEEK_SET)
        # A byte that does not decode is kept for now, so that the message can give its line.
        with open(
            *(self.file.fileno(), "r"),
            encoding=encoding or "utf-8",
            errors="surrogateescape",
            newline="",
            closefd=False,
        ) as file:
            try:
                for number, text in enumerate(iter(lambda: file.readline(LINE_CHARS + 1), ""), 1):
                    if len(text) > LINE_CHARS:
                        raise InvalidInput(
                            f"line {number} is over the limit of {LINE_CHARS:,} characters"
                        )
                    if "\0" in text or _UNDECODED.search(text):
                        raise _not_text(f"line {number}", text, encoding)
                    yield text if number > 1 else text.removeprefix("\ufeff")
            except UnicodeError:
                raise _not_text("it", "", encoding) from None


def _not_text(place: str, text: str, encoding: str | None) -> InvalidInput:
    cause = "holds a NUL character" if "\0" in text else f"is not {encoding or 'UTF-8'} text"
    return InvalidInput(
        f"{place} {cause}; save the file as CSV UTF-8, or name its encoding, as in --encoding "
        f"{'utf-16' if chr(0) in text else 'windows-1252'}"
    )


def checked_encoding(name: str) -> str:
    try:
        b"".decode(name), "a".encode(name)
    except (LookupError, ValueError):
        raise InvalidInput(f"--encoding {name!r:.80} is unknown; try windows-1252") from None
    return name


@contextlib.contextmanager
def copy_of(path: Path) -> Iterator[Copy]:
    """The path may be a pipe."""
    with tempfile.TemporaryFile(buffering=0) as file:
        try:
            with path.open("rb") as source:
                before = os.fstat(source.fileno())
                copy = copied(str(path), source, file)
                after = os.fstat(source.fileno())
        except OSError as error:
            place = error.filename or f"copying {path} to the temporary folder"
            raise InvalidInput(f"{place}: {error.strerror}") from None
        changed = (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
        if changed and stat.S_ISREG(after.st_mode):
            raise InvalidInput(f"{path} changed while it was being read")
        yield copy


def copied(name: str, source: IO[bytes], target: IO[bytes]) -> Copy:
    """`target` is unbuffered, as `Copy.lines` reads through its descriptor."""
    digest, beginning, size = hashlib.sha256(), b"", 0
    while block := source.read(_BLOCK_BYTES):
        if (size := size + len(block)) > FILE_BYTES:
            raise InvalidInput(f"{name} is over the limit of {FILE_BYTES:,} bytes; split it")
        digest.update(block)
        beginning = beginning or block[:4096]
        while block:
            block = block[target.write(block) :]
    return Copy(name, target, digest.hexdigest(), beginning)
