"""Brings a database to the ledger format that this release writes."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from semel.core.errors import InvalidInput
from semel.store import rows
from semel.store.database import FORMAT, Tx
from semel.store.extensions import EXTENSIONS

log = logging.getLogger("semel")


class Meta(NamedTuple):
    ledger_id: str
    format: int


@cache
def migrations() -> list[tuple[int, Path]]:
    """Each format's number and file, in the order in which they are applied."""
    files = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
    return [(int(file.name.partition("_")[0]), file) for file in files]


async def read_meta(tx: Tx) -> Meta | None:
    if not await tx.existing(["semel_meta"]):
        return None
    meta = Meta(*(await tx.rows("SELECT ledger_id, format FROM semel_meta"))[0])
    if meta.format > FORMAT:
        raise InvalidInput(other_format(meta.format))
    return meta


def other_format(found: int) -> str:
    return (
        f"this ledger was written by a newer semel: its format is {found}, and this "
        f"release reads up to {FORMAT}. Upgrade semel to open it"
    )


def warn_of_new_ledger(place: object) -> None:
    log.warning("created a new ledger at %s; it remembers no earlier keys", place)


async def migrate(tx: Tx, new_ledger_id: str, is_dead: Callable[[str], bool]) -> Meta:
    """Apply what is missing. Of several processes that try at once, one does it and others wait."""
    await tx.lock(["schema"])
    meta = await read_meta(tx)
    if meta is not None and meta.format == FORMAT:
        return meta
    if meta is not None:  # first, so that a refusal keeps no worker waiting
        await _require_no_older_worker(tx, meta, is_dead)
    for number, file in migrations():
        if meta is None or number > meta.format:
            for statement in _statements(file.read_text(encoding="utf-8")):
                await tx.define(statement)
    if meta is None:
        await tx.run(
            "INSERT INTO semel_meta (only_row, ledger_id, format) VALUES (1, ?, 0)", new_ledger_id
        )
    else:
        await _require_no_older_worker(tx, meta, is_dead)  # one may have started meanwhile
        await rows.derive_columns(tx)
        for extension in EXTENSIONS:
            await extension.on_older_rows(tx)
    await tx.run("UPDATE semel_meta SET format = ?", FORMAT)
    return Meta(meta.ledger_id if meta else new_ledger_id, FORMAT)


async def _require_no_older_worker(tx: Tx, meta: Meta, is_dead: Callable[[str], bool]) -> None:
    """It could not write to the new format, so the outcomes of its attempts would be lost."""
    leased = await tx.rows(
        f"SELECT id FROM semel_workers WHERE lease_until > coalesce({tx.clock_sql}, ?)"
        " AND state <> 'left' AND dead_at IS NULL ORDER BY id",
        time.time(),
    )
    if working := [worker for (worker,) in leased if not is_dead(worker)]:
        raise InvalidInput(
            f"this ledger has format {meta.format}, and cannot be brought to format {FORMAT} while "
            f"workers of an older semel are using it: {', '.join(working[:10])}. Stop them, or "
            "wait for their leases to lapse if they have died, and start again"
        )


def _statements(script: str) -> Iterator[str]:
    script = re.sub(r"--.*", "", script)
    return filter(None, (statement.strip() for statement in script.split(";")))
