"""Ops that happen to share a commit cost no more than they would apart."""

import json

from semel.app import binding_of
from semel.core.intake import Draft
from semel.core.payload import Payload
from semel.core.terms import Terms
from semel.store import batch, rows
from semel.store.ops import Accept, Claim, Want


async def test_a_command_that_is_claimed_as_it_is_accepted_stores_no_history(app):
    draft = Draft("0" * 32, app.name, "pay", "k", Payload("{}"), Terms())
    draft.limit_key = '{"seller":"7"}'
    claim = Claim(app.name, "worker", "attempt", [Want("pay", 1, Terms(), json.loads)])
    async with app.open(work=False):
        ledger = binding_of(app).engine.ledger
        await ledger.transact(lambda session: batch.apply(session, [Accept(draft), claim]))
        (stored,) = await ledger.read(lambda tx: rows.by_ids(tx, [draft.id]))
        history = [line.event for line in (await app.command(draft.id)).history]
    assert [record.id for record, _ in claim.begun] == [draft.id]
    assert (stored.state, stored.lines, history) == ("running", 0, ["accepted", "began"])
