"""Taking the doubts whose checks are due, within their action's limits."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from semel.core import checks
from semel.core.flow import OWN_LIMIT, Limit
from semel.core.record import Record
from semel.store import rows
from semel.store.allowance import Allowance
from semel.store.database import Batch, Row
from semel.store.session import Session

_DUE = "WHERE app = ? AND action = ? AND check_at <= ?"
_LOCKED = "LIMIT ? FOR UPDATE SKIP LOCKED"
# A caller may be waiting for a first answer, and most likely for that about the newest doubt.
_NEVER_ASKED = f"/*by semel_never_checked*/ {_DUE} AND asked = 0 ORDER BY check_at DESC {_LOCKED}"
_LONGEST_DUE = f"/*by semel_to_check*/ {_DUE} AND asked > 0 ORDER BY check_at {_LOCKED}"
# Under a `per` limit, this many doubts are searched for values that have room. If none has, they
# are put off, so that those behind them are reached.
PAGE_ROWS = 500
_PUT_OFF_SECONDS = 1.0


class Taken(NamedTuple):
    inquiries: list[tuple[Record, checks.Inquiry]]
    throttled: dict[str, float | None]  # as in `Claim`


async def lock_due(session: Session, app: str, action: str, most: int) -> list[Row]:
    """The id and the `limit_key` of each, in their order."""
    found: list[Row] = []
    for which in () if session.lacks_a_key else (_NEVER_ASKED, _LONGEST_DUE):
        if len(found) < most:
            sql = f"SELECT id, coalesce(limit_key, '{{}}') FROM semel_commands {which}"
            found += await session.tx.rows(sql, app, action, session.now, most - len(found))
    return found


async def take(
    session: Session, app: str, action: str, most: int, limits: Sequence[Limit], worker: str
) -> Taken:
    allowance = Allowance(session.tx, app, for_checks=True)
    if limits and not (await allowance.lock(action, limits) and allowance.room(limits, 1)):
        return Taken([], allowance.in_the_way(limits))
    most, per = allowance.room(limits, most), [limit for limit in limits if limit.per]
    found = await lock_due(session, app, action, PAGE_ROWS if per else most)
    await allowance.read(per, (key for _, key in found))
    chosen: list[str] = []
    for command, key in found:
        if allowance.room(limits, most - len(chosen), key):
            allowance.spend(limits, key, command)
            chosen.append(command)
    await allowance.write()
    if len(found) == PAGE_ROWS and not chosen:
        later = session.now + _PUT_OFF_SECONDS
        moments = [(command, allowance.opens_at(per, key) or later) for command, key in found]
        await session.tx.run(
            "UPDATE semel_commands SET check_at = batch.at FROM batch"
            " WHERE semel_commands.id = batch.id",
            batch=Batch("id text, at float8", moments),
        )
        session.made_due = True
    elif found and not chosen:
        return Taken([], {OWN_LIMIT + action: None})
    records = (await session.load(chosen)).values()
    return Taken([(each, checks.take_turn(each, session.now, worker)) for each in records], {})


async def release_turns_of(session: Session, app: str, dead: Container[str]) -> None:
    asking = "/*by semel_being_checked*/ WHERE app = ? AND check_deadline > ?"
    locked = await rows.select(session.tx, f"{asking} FOR UPDATE SKIP LOCKED", app, session.now)
    for record in await session.adopt_all(r for r in locked if (r.facts.checker or "") in dead):
        checks.release_turn(record, session.now)
