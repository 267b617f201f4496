"""Forgetting one action's finished commands as they grow old, again and again."""

from semel.store import pruning
from semel.store.database import Tx


async def forget_batch(tx: Tx, app: str, action: str, before: float, after: int) -> int | None:
    """Returns where to go on, or None once the rest were all accepted too late to be old."""
    done = await pruning.prune_batch(
        tx, before, after=after, app=app, action=action, forget_keys=True
    )
    if done.resume_after is None:
        return None
    sql = "SELECT created_at FROM semel_commands WHERE seq = ?"
    last_accepted = await tx.value(sql, done.resume_after)
    return None if last_accepted is not None and last_accepted >= before else done.resume_after
