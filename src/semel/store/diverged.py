"""Workflows that have diverged or lack a child's result, and so wait for a person."""

from collections.abc import Sequence

from semel.core import attempts
from semel.store.database import Tx
from semel.store.session import Session

# The condition of the index `semel_diverged`, which a query must repeat to use it.
DIVERGED = "/*by semel_diverged*/ WHERE code IN ('diverged', 'lacks_result') AND state = 'pending'"
_AT_ONCE = 500


async def next_page(tx: Tx, app: str, actions: Sequence[str], after: int) -> dict[int, str]:
    """Their ids by `seq`."""
    found = await tx.rows(
        f"SELECT seq, id FROM semel_commands {DIVERGED} AND app = ? AND action IN (?*)"
        " AND seq > ? ORDER BY seq LIMIT ?",
        *(app, list(actions), after, _AT_ONCE),
    )
    return {row[0]: row[1] for row in found}


async def try_again(session: Session, workflows: Sequence[str]) -> None:
    for workflow in (await session.load(workflows)).values():
        attempts.wake(workflow, session.now)
