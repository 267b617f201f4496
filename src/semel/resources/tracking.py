"""Entering a resource in the ledger."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from semel.core import attempts
from semel.core.codec import untyped_payload
from semel.core.errors import Error, InvalidInput
from semel.core.limits import NOTES_BYTES, checked_name
from semel.core.payload import checked_text
from semel.kernel import Attempt, Session
from semel.plans.declarations import REVERT_PREFIX
from semel.plans.tables import runs
from semel.resources import tables
from semel.resources.tables import ResourceRow

MOST_IN_A_RUN = 1_000


async def track(attempt: Attempt, ref: str, stamp: str | None, facts: dict[str, Any]) -> None:
    record, name = attempt.record, attempt.action.name
    if REVERT_PREFIX + name not in attempt.app.registry.actions:
        raise InvalidInput(f"{name} tracks a resource, so it needs a function under .revert")
    ref = checked_name(ref, "a resource's ref")
    stamp = None if stamp in (None, "") else checked_name(stamp, "a resource's stamp")
    payload = untyped_payload(facts, "a resource's payload")
    checked_text(payload.text.encode(), "a resource's payload", NOTES_BYTES)
    resource_id = record.id + hashlib.sha256(ref.encode()).hexdigest()[:16]
    what = (resource_id, record.app, record.action, ref, stamp, payload.text)

    async def job(session: Session) -> None:
        tx, ordinal = session.tx, 0
        run = await runs.of_command(tx, record.id, lock=True)
        if not attempts.is_current(await session.get(record.id), attempt.id):
            raise Error("this attempt has been given up, so it must put nothing more up")
        if run is not None and (ordinal := await tables.last_ordinal(tx, run.id)) >= MOST_IN_A_RUN:
            raise InvalidInput(f"the run already has the limit of {MOST_IN_A_RUN:,} resources")
        where = (run.id if run else None, record.id, session.now, ordinal + 1)
        await tables.track(tx, ResourceRow(*what, json.dumps(payload.secrets), *where))

    await attempt.ledger.transact(job, permit=attempt.permit, repeatable=True)
