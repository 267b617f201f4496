"""Beginning attempts of commands that a transaction has locked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from semel.core import attempts, budgets, derive
from semel.core.budgets import Price
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.flow import OWN_LIMIT
from semel.core.payload import without_secrets
from semel.core.record import Record
from semel.core.terms import Terms
from semel.store import fast_statements
from semel.store.ops import Claim, Want
from semel.store.session import Session

_RESTORED_WAIT_SECONDS = 0.25


class Starter:
    """Begins the commands of one claim."""

    def __init__(self, session: Session, op: Claim) -> None:
        self.session, self.op = session, op
        self._plain: dict[str, tuple[Terms, list[str]]] = {}  # by action

    async def may_start(self, wants: Sequence[Want]) -> bool:
        """Not if the ledger has lost this worker's commits. The next heartbeat deals with that."""
        session, op = self.session, self.op
        if op.begun or not op.marks:
            return True
        if await op.marks.raise_in(session.tx, session.now, session.after_commit):
            return True
        op.throttled |= {OWN_LIMIT + want.action: _RESTORED_WAIT_SECONDS for want in wants}
        return False

    def decoded(self, want: Want, record: Record) -> dict[str, Any] | None:
        try:
            return want.decode(record.args or "")
        except Exception as error:  # a user's validator may raise anything
            record = self.session.adopt(record)
            if derive.set_aside(record, without_secrets(explain(error), record), self.session.now):
                self.op.undecodable.append(record)
            return None

    async def start(self, want: Want, record: Record, values: dict[str, Any]) -> bool:
        """Whether it was begun. `write` must follow."""
        session, op = self.session, self.op
        is_plain = want.price is None and fast_statements.is_plain_begin(record, want.terms)
        if session.has_loaded(record.id) or not is_plain:
            record = session.adopt(record)
            exempt = want.approve_when is not None and not want.approve_when(values)
            if not await begin(
                session, record, op.attempt_id, op.worker, want.terms, want.price, exempt
            ):
                op.has_more.add(want.action)
                return False
        else:
            attempts.begin_first(record, op.attempt_id, op.worker, want.terms, session.now)
            self._plain.setdefault(want.action, (want.terms, []))[1].append(record.id)
        op.begun.append((record, values))
        return True

    async def write(self) -> None:
        plain, self._plain = self._plain, {}
        for terms, ids in plain.values():
            await fast_statements.begin_locked(
                self.session.tx, ids, self.op, terms, self.session.now
            )


async def begin(
    session: Session,
    record: Record,
    attempt_id: str,
    worker: str,
    terms: Terms,
    price: Callable[[Record], Price] | None,
    exempt: bool = False,
) -> bool:
    """Begin an attempt of a locked command, if its budgets have room and the rule allows one.

    Its cost is worked out anew, as its arguments or the code may have changed since its acceptance.
    """
    if price is not None:
        try:
            budgets.set_price(record, price(record))
        except InvalidInput as error:
            budgets.refuse(record, f"Not started: {error}", budgets.INVALID_COST, session.now)
            return False
    elif record.facts.costs:
        record.facts.costs = None
    if record.facts.costs and not await session.spending.affords(record):
        return False
    begun = attempts.begin(record, attempt_id, worker, terms, session.now, exempt)
    if begun and record.facts.costs:
        session.spending.reserve(record)
    return begun
