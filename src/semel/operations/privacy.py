"""Erasing a subject, and encrypting a whole ledger, in transactions that workers fit between."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import NamedTuple, cast

from semel.core.decisions import Signature
from semel.core.erasure import Erasure
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.runtime.engine import Engine
from semel.store import encryption, erasing, reencrypting
from semel.store.database import Row
from semel.store.keyring import VARIABLE
from semel.store.keyring import new_key as new_key
from semel.store.session import Session

_GAP_SECONDS = 0.005


class Encrypted(NamedTuple):
    key: str  # its id
    rows: int
    unreadable: int
    still_needed: list[str]  # other keys
    rewritten: bool


async def erase(
    engine: Engine, subject: str, by: Signature, *, app: str | None, rewrite: bool = False
) -> Erasure:
    subject, ledger = checked_name(subject, "subject"), engine.ledger
    ledger.require_keys()
    count, unfinished, after = 0, [], 0
    while True:
        step = partial(erasing.erase_batch, app=app, subject=subject, after=after, by=by)
        done = await ledger.transact(step, repeatable=True)
        if done.resume_after is None:
            break
        count, after = count + done.commands, done.resume_after
        unfinished += done.unfinished
        await asyncio.sleep(_GAP_SECONDS)
    return Erasure(count, tuple(unfinished), await ledger.drop_old_copies(at_any_cost=rewrite))


async def encrypt_all(engine: Engine, *, rewrite: bool) -> Encrypted:
    """Afterwards only the first key is needed. It can be interrupted, and run again."""
    ledger = engine.ledger
    if ledger.keyring is None:
        raise InvalidInput(f"set {VARIABLE} first; `semel encrypt --new-key` makes a key")
    ledger.require_keys()
    key, rows, unreadable = ledger.keyring.ids[0], 0, 0
    await ledger.transact(lambda session: reencrypting.begin(session.tx, key), repeatable=True)
    # A write that began earlier may still commit a value under an old key, behind our back.
    await ledger.outlast_open_writes()

    async def step(table: str, after: Row | None, session: Session) -> reencrypting.Page:
        return await reencrypting.page(cast(encryption.EncryptingTx, session.tx), table, after)

    for table in encryption.private_columns():
        page = await ledger.transact(partial(step, table, None), repeatable=True)
        while page.last is not None:
            rows, unreadable = rows + page.rewritten, unreadable + page.unreadable
            await asyncio.sleep(_GAP_SECONDS if page.rewritten else 0)
            page = await ledger.transact(partial(step, table, page.last), repeatable=True)
    needed = await ledger.transact(lambda s: reencrypting.end(s.tx, key), repeatable=True)
    return Encrypted(
        key, rows, unreadable, needed, await ledger.drop_old_copies(at_any_cost=rewrite)
    )
