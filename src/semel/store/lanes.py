"""A lane has at most one head, and only the head is ever due. So claiming never reads a lane.

Whoever adds to a lane or leaves it takes the lane's lock after writing its own rows, and promotes
the next command if there is no head. Of two such transactions the later sees the earlier's rows.
A command that comes by the outbox takes no lock: it sets `review_at`, and a worker does this.
"""

from collections.abc import Sequence
from zlib import crc32

from semel.store.database import Batch, Tx

# PostgreSQL's lock table is finite, so lanes share this many locks.
_LANE_LOCKS = 256


async def next_heads(tx: Tx, lanes: Sequence[tuple[str, str]]) -> list[str]:
    """The first queued command of each of these lanes that has no head."""
    await tx.lock({f"lane/{crc32(lane.encode()) % _LANE_LOCKS}" for _, lane in lanes})
    rows = await tx.rows(
        "SELECT (SELECT id FROM semel_commands AS c /*by semel_lane_queue*/"
        "  WHERE c.app = batch.app AND c.lane = batch.lane AND c.lane_role = 'queued'"
        "  ORDER BY c.app, c.lane, c.seq LIMIT 1)"
        " FROM batch WHERE (SELECT 1 FROM semel_commands AS h /*by semel_lane_head*/"
        "  WHERE h.app = batch.app AND h.lane = batch.lane AND h.lane_role = 'head') IS NULL",
        batch=Batch("app text, lane text", lanes),
    )
    return [row[0] for row in rows if row[0] is not None]
