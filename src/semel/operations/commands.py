"""Reading and following commands, beyond the look-ups of `runtime/reading.py`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from semel.core import checks
from semel.core.limits import PAGE_ROWS
from semel.core.record import Record
from semel.runtime.engine import Engine
from semel.store import claiming, listing, rows
from semel.store.database import Tx
from semel.store.listing import Search as Search
from semel.store.session import Session


async def by_key(
    engine: Engine, app: str, stored_name: str, keys: Iterable[str], *, stories: bool = False
) -> dict[str, Record]:
    """The commands that one action has under these keys. With `stories`, their histories too."""
    identities = [(app, stored_name, key) for key in keys]

    async def read(tx: Tx) -> list[Record]:
        found = list((await rows.by_keys(tx, identities)).values())
        return await rows.with_stories(tx, found) if stories else found

    return {record.key: record for record in await engine.ledger.read(read)}


async def latest(engine: Engine, record: Record) -> Record:
    """The command as it is now, without its history. If it has been pruned, the given record."""
    found = await engine.ledger.read(lambda tx: rows.by_ids(tx, [record.id]), quick=True)
    return found[0] if found else record


async def next_version(engine: Engine, record: Record) -> Record:
    """Wait until any process changes the command."""
    return await engine.ledger.changed(record.id, record.version)


async def children(engine: Engine, workflow: Record) -> list[Record]:
    """The newest page of them."""
    search = Search(parent=workflow.id, newest_first=True, limit=PAGE_ROWS)
    return await engine.ledger.read(lambda tx: listing.find(tx, search))


async def any_due(engine: Engine, stored_names: Sequence[str]) -> bool:
    """Whether a worker could begin a command of one of these actions now."""
    app = engine.registry.name
    agenda = await engine.ledger.read(lambda tx: claiming.agenda(tx, app, stored_names), quick=True)
    return any(wait <= 0 for wait in agenda.begin_in.values())


def on_commit(engine: Engine, listener: Callable[[Collection[Record], int], object]) -> None:
    """Call `listener` after each commit of this process, on whichever thread made it.

    It is given the commands that were written, and the number of ops in the group commit.
    """
    engine.ledger.on_commit.append(lambda session, ops: listener(session.written.values(), ops))


async def hasten_checks(engine: Engine, records: Iterable[Record]) -> None:
    """Make the checks of these commands and their descendants due now.

    After an outage, a check's next turn may be an hour away. Call this before the process starts
    its worker, so that none of that worker's checks is under way.
    """
    family, doubts = list(records), []
    while family:
        record = family.pop()
        if record.check_at is not None:
            doubts.append(record.id)
        elif record.is_waiting:
            family += [child for child in await children(engine, record) if not child.settled]

    async def hasten(session: Session) -> None:
        for record in (await session.load(doubts)).values():
            checks.hasten(record, session.now)

    if doubts:
        await engine.ledger.transact(hasten, repeatable=True)
