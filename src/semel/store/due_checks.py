"""Taking the doubts whose checks are due, within their action's limits."""

from semel.core import checks
from semel.core.record import Record
from semel.store import rows
from semel.store.session import Session
from semel.store.throttle import Allowance

_DUE = "WHERE app = ? AND action = ? AND check_at <= ?"
_LOCKED = "LIMIT ? FOR UPDATE SKIP LOCKED"
# A caller may be waiting for a first answer, and most likely for that about the newest doubt.
_NEVER_ASKED = f"/*by semel_never_checked*/ {_DUE} AND asked = 0 ORDER BY check_at DESC {_LOCKED}"
_LONGEST_DUE = f"/*by semel_to_check*/ {_DUE} AND asked > 0 ORDER BY check_at {_LOCKED}"


async def take(
    session: Session, app: str, action: str, most: int, allowance: Allowance | None
) -> list[tuple[Record, checks.Inquiry]]:
    tx = session.tx
    if allowance is not None and not (most := await allowance.room(tx, most, for_checks=True)):
        return []
    found = await rows.select(tx, _NEVER_ASKED, app, action, session.now, most)
    if len(found) < most:
        found += await rows.select(tx, _LONGEST_DUE, app, action, session.now, most - len(found))
    records = await session.adopt_all(found)
    if allowance is not None:
        await allowance.spend(tx, len(records))
    return [(record, checks.take_turn(record, session.now)) for record in records]
