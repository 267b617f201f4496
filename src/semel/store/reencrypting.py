"""Putting everything in a ledger under one key, a bounded batch at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from semel.store import encryption, layout, policy
from semel.store.database import Batch, Row, Tx

_PAGE_ROWS = 200
_KEY_IDS = re.compile(r"(?:^\x1e|\\u001e)encrypted:([0-9a-f]{8}):")


class Page(NamedTuple):
    rewritten: int
    unreadable: int  # values that no key opens
    last: Row | None  # the primary key to go on from


async def begin(tx: Tx, key: str) -> None:
    """From this commit on, no process that has this key writes with another."""
    await encryption.add_key(tx, key)
    await tx.run("UPDATE semel_keys SET writes = 0 WHERE id <> ?", key)
    await policy.mark_changed(tx)


async def end(tx: Tx, key: str) -> list[str]:
    """Returns the other keys that are still needed, as a process has begun to write with them."""
    await tx.run("DELETE FROM semel_keys WHERE writes = 0")
    await policy.mark_changed(tx)
    return sorted((await encryption.known_keys(tx)).keys() - {key})


async def page(tx: encryption.EncryptingTx, name: str, after: Row | None) -> Page:
    stored: Tx = tx.as_stored
    table, private = await layout.table(stored, name), list(encryption.private_columns()[name])
    order, width = ", ".join(f'"{column}"' for column in table.key), len(table.key)
    where = "" if after is None else f"WHERE ({order}) > ({', '.join('?' * width)})"
    rows = await stored.rows(
        f"SELECT {order}, {', '.join(private)} FROM {name} {where}"
        f" ORDER BY {order} LIMIT {_PAGE_ROWS} FOR UPDATE",
        *(after or ()),
    )
    changed, unreadable = [], 0
    for row in rows:
        plain = [text and tx.decrypted(text) for text in row[width:]]
        unreadable += sum(bool(_KEY_IDS.search(text or "")) for text in plain)
        if _key_ids(new := tx.protected(name, private, plain)) != _key_ids(row[width:]):
            changed.append((*row[:width], *new))
    columns = ", ".join(f'"{column}" {table.columns[column]}' for column in (*table.key, *private))
    await stored.run(
        f"UPDATE {name} AS t SET {', '.join(f'{c} = batch.{c}' for c in private)} FROM batch"
        f""" WHERE {" AND ".join(f't."{c}" = batch."{c}"' for c in table.key)}""",
        batch=Batch(columns, changed),
    )
    return Page(len(changed), unreadable, tuple(rows[-1][:width]) if rows else None)


def _key_ids(texts: Sequence[str | None]) -> list[list[str]]:
    return [_KEY_IDS.findall(text or "") for text in texts]
