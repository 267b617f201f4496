"""Which actions a ledger has heard of, for tools that have no app code."""

from semel.store import workers
from semel.store.database import Tx

Named = tuple[str, str]  # app, stored action name


async def served(tx: Tx) -> set[Named]:
    """By any worker that is still on record."""
    return {(w.app, action) for w in await workers.read_all(tx) for action in w.actions}


async def with_commands(tx: Tx) -> set[Named]:
    """This reads every command."""
    found = await tx.rows("SELECT DISTINCT app, action FROM semel_commands")
    return {(app, action) for app, action in found}
