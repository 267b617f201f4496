"""Export and import. Each is one transaction, and holds only a page of rows in memory."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import IO, NamedTuple

from semel.core.command import moment
from semel.core.errors import Error, InvalidInput, Unavailable
from semel.operations.snapshot_file import Header, Reader, Writer
from semel.runtime.engine import Engine
from semel.store import copying, merging, workers
from semel.store.database import Tx
from semel.store.merging import Merged as Merged
from semel.store.session import Session


class Exported(NamedTuple):
    commands: int
    rows: int  # of every table
    live_workers: int


@contextlib.contextmanager
def file_errors(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{name}: {error.strerror or error}") from None


@contextlib.contextmanager
def new_private_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read. It appears at `path` once it is whole and on disk."""
    with file_errors(path):
        if os.path.lexists(path):
            raise InvalidInput(f"{path} already exists; name a new file")
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".semel-export-")
        try:
            with open(descriptor, "wb") as file:
                yield file
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)


async def export(engine: Engine, file: IO[bytes], name: str) -> Exported:
    begun = False

    async def work(tx: Tx) -> Exported:
        nonlocal begun
        if begun:  # what has been written cannot be taken back
            raise Unavailable(f"the ledger at {engine.ledger.label} went away during the export")
        tx = tx.as_stored  # what is encrypted stays so
        live = sum(worker.alive for worker in await workers.read_all(tx))
        now, tables = moment(await tx.now()).isoformat(), await copying.carried(tx)
        begun = True
        with file_errors(name):
            writer = Writer(file, engine.ledger.id, now, live)

        def add(table: str, row: dict[str, object]) -> None:
            with file_errors(name):  # or the store would take it for a fault of its own
                writer.add(table, row)

        counts = {n: await copying.each_row(tx, t, partial(add, n)) for n, t in tables.items()}
        with file_errors(name):
            writer.end()
        return Exported(counts[copying.COMMANDS], sum(counts.values()), live)

    if engine.ledger.database.uses_host_clock:
        # Only a write moves the timers after a step of the clock, and no other ledger could.
        with contextlib.suppress(Error):  # a full or read-only disk must not prevent a backup
            await engine.ledger.transact(lambda session: session.flush(), repeatable=True)
    return await engine.ledger.read(work)


@contextlib.contextmanager
def verified(file: IO[bytes], name: str) -> Iterator[tuple[IO[str], Header]]:
    """Read a snapshot to its end, before any ledger is made or locked for it."""
    with contextlib.ExitStack() as stack:
        with file_errors(name):
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            text = stack.enter_context(TextIOWrapper(file, encoding="utf-8-sig"))
            reader = Reader(text, name)
            for _ in reader.entries():
                pass
        yield text, reader.header


def copy_file(engine: Engine, path: Path) -> None:
    """Copy a ledger that is a file, as a crash would leave it. Call it from any thread."""
    engine.ledger.database.copy_file(path)


async def import_(engine: Engine, text: IO[str], name: str, actor: str) -> Merged:
    async def job(session: Session) -> Merged:
        return await merging.merge(session, Reader(text, name).entries(), actor)

    return await engine.ledger.transact(job, repeatable=True)
