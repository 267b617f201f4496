"""The audit trail, in order of time."""

from __future__ import annotations

import asyncio
import contextlib
import heapq
import itertools
import marshal
import tempfile
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import IO, Any

from semel.core.command import moment
from semel.core.decisions import Signature
from semel.runtime.engine import Engine
from semel.store import audit, health
from semel.store.audit import Entry
from semel.store.session import Session

COLUMNS = ("at", "app", "event", "actor", "action", "key", "command", "parent", "text")
_SORTED_AT_ONCE = 100_000
_BLOCK_ENTRIES = 200
_FOR_EVER = 1e12


@contextlib.asynccontextmanager
async def trail(
    engine: Engine, app: str | None, since: float | None, until: float | None
) -> AsyncIterator[Iterator[dict[str, Any]]]:
    """No index has it in this order, so it is sorted in temporary files."""
    start, end = since or 0.0, _FOR_EVER if until is None else until
    with contextlib.ExitStack() as files:
        runs: list[Iterator[Entry]] = []
        held: list[Entry] = []
        async for page in _pages(engine, start, end):
            held += (e for e in page if start <= e.at < end and app in (None, e.app))
            if len(held) >= _SORTED_AT_ONCE:
                runs.append(_on_disk(held, files.enter_context(tempfile.TemporaryFile())))
                held = []
        merged = heapq.merge(*runs, sorted(held, key=_order), key=_order)
        # A command that was deleted meanwhile has been read in both places.
        yield (_as_json(engine, next(same)) for _, same in itertools.groupby(merged, _order))


async def _pages(engine: Engine, start: float, end: float) -> AsyncIterator[list[Entry]]:
    read, after = engine.ledger.read, 0
    while True:
        page, last = await read(partial(audit.from_commands, after=after, until=end))
        if last is None:
            break
        after = last
        yield page
    position = (start, "")
    while page := await read(partial(audit.from_table, after=position, until=end)):
        position = _order(page[-1])
        yield page


def _order(entry: Entry) -> tuple[float, str]:
    return entry.at, entry.id


def _on_disk(entries: list[Entry], file: IO[bytes]) -> Iterator[Entry]:
    entries.sort(key=_order)
    starts = range(0, len(entries), _BLOCK_ENTRIES)
    for start in starts:
        marshal.dump([tuple(entry) for entry in entries[start : start + _BLOCK_ENTRIES]], file)
    file.seek(0)
    return (Entry(*row) for _ in starts for row in marshal.load(file))


def _as_json(engine: Engine, entry: Entry) -> dict[str, Any]:
    action = entry.action and engine.ledger.policy.shown_name(entry.app, entry.action)
    values = (moment(entry.at).isoformat(), *entry[2:5], action, *entry[6:])
    return dict(zip(COLUMNS, values, strict=True))


async def forget(engine: Engine, older_than: float, app: str | None, by: Signature) -> int:
    """Delete old entries that have outlived their commands. That is itself put on record."""
    ledger = engine.ledger
    before = await ledger.now() - older_than
    apps = (
        [app]
        if app
        else {t.app for t in await ledger.read(lambda tx: health.every_action(tx, None))}
    )

    async def note(session: Session) -> None:
        what = f"Entries before {moment(before).isoformat()} may be gone"
        for name in apps or [""]:
            await audit.add(session.tx, session.now, name, "forgotten", by, None, what)

    await ledger.transact(note, repeatable=True)
    total = 0
    while count := await ledger.transact(
        lambda s: audit.forget(s.tx, app, before), repeatable=True
    ):
        total += count
        await asyncio.sleep(0.01)  # so that workers get their turn
    return total
