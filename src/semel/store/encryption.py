"""Encrypts private columns on their way to the database, and decrypts them on their way back.

It wraps a transaction, so the rest of semel only ever sees plain text. A process that has no keys
has no wrapper, and pays nothing for any of this.

A `Batch` is encrypted by the names of its columns. A statement that writes a private column from a
plain parameter must pass it through `Tx.protected` first.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from semel.core.encrypted import PREFIX
from semel.core.payload import compact_json
from semel.store.database import Batch, Row, Tx
from semel.store.extensions import EXTENSIONS
from semel.store.keyring import VARIABLE, Keyring

FACTS = "facts_text"  # most of it is needed to operate the ledger, so only these are encrypted:
_PRIVATE_FACTS = ("notes", "digests", "first_args")  # a short value can be guessed from its digest
_IN_JSON = json.dumps(PREFIX)
_ENCRYPTED_FACT = re.compile(re.escape(f"{{{_IN_JSON}:") + r'("[^"]*")\}')
_WRITTEN_TABLE = re.compile(r"(?:INSERT INTO|UPDATE) (semel_\w+)")
_KERNELS = {
    "semel_commands": ("args", "result", "reason", FACTS),
    "semel_history": ("words",),
    "semel_answers": ("value",),
    "semel_signals": ("value", "digests"),
    "semel_schedules": ("args",),
    "semel_audit": ("words",),
}


def private_columns() -> dict[str, Collection[str]]:
    """By table."""
    return {**_KERNELS, **{t: c for each in EXTENSIONS for t, c in each.private_columns.items()}}


@lru_cache(maxsize=512)
def _private_places(table: str, names: tuple[str, ...]) -> tuple[tuple[int, tuple[str, ...]], ...]:
    """Each with its private members, if only those are encrypted."""
    private = private_columns().get(table, ())
    members = {c: m for each in EXTENSIONS for c, m in each.private_members.items()}
    members[FACTS] = _PRIVATE_FACTS
    return tuple((at, members.get(name, ())) for at, name in enumerate(names) if name in private)


@lru_cache(maxsize=512)
def _written(sql: str, columns: str) -> tuple[str, tuple[str, ...]]:
    table = _WRITTEN_TABLE.search(sql)
    names = tuple(column.split()[0].strip('"') for column in columns.split(","))
    return table[1] if table else "", names


class EncryptingTx:
    """In all else it is the transaction that it wraps."""

    def __init__(self, tx: Tx, keyring: Keyring, known: Callable[[], Mapping[str, bool]]) -> None:
        self.as_stored = tx
        self._keyring = keyring
        self._known = known

    def __getattr__(self, name: str) -> Any:
        return getattr(self.as_stored, name)

    async def rows(self, sql: str, *params: Any, batch: Batch | None = None) -> Sequence[Row]:
        found = await self.as_stored.rows(sql, *params, batch=batch and self._batch(sql, batch))
        plain = self.decrypted
        return [
            tuple([plain(c) if type(c) is str and "ypted:" in c else c for c in row])
            for row in found
        ]

    async def run(self, sql: str, *params: Any, batch: Batch | None = None) -> int:
        return await self.as_stored.run(sql, *params, batch=batch and self._batch(sql, batch))

    async def value(self, sql: str, *params: Any) -> Any:
        return await Tx.value(self, sql, *params)  # type: ignore[arg-type]

    def protected(self, table: str, names: Iterable[str], row: Row) -> Row:
        return self._encrypted(table, tuple(names), [row])[0]

    def _batch(self, sql: str, batch: Batch) -> Batch:
        return Batch(batch.columns, self._encrypted(*_written(sql, batch.columns), batch.rows))

    def _encrypted(self, table: str, names: tuple[str, ...], rows: Sequence[Row]) -> Sequence[Row]:
        places = _private_places(table, names)
        if not places or (key := self._keyring.writer_among(self._known())) is None:
            return rows
        encrypt, copies = self._keyring.encrypt, [list(row) for row in rows]
        for row in copies:
            for place, only in places:
                if (text := row[place]) and not text.startswith(PREFIX):
                    row[place] = self._members(key, text, only) if only else encrypt(key, text)
        return copies

    def _members(self, key: str, text: str, private: tuple[str, ...]) -> str:
        if not any(f'"{name}":' in text for name in private):
            return text
        facts = json.loads(text)
        for name in private:
            if isinstance(members := facts.get(name), dict) and PREFIX not in members:
                facts[name] = {PREFIX: self._keyring.encrypt(key, compact_json(members))}
        return compact_json(facts)

    def decrypted(self, text: str) -> str:
        if text.startswith(PREFIX):
            return self._keyring.decrypt(text)
        return _ENCRYPTED_FACT.sub(self._fact, text) if _IN_JSON in text else text

    def _fact(self, found: re.Match[str]) -> str:
        plain = self._keyring.decrypt(json.loads(found[1]))
        return found[0] if plain.startswith(PREFIX) else plain


def wrapped(tx: Tx, keyring: Keyring | None, known: Callable[[], Mapping[str, bool]]) -> Any:
    return tx if keyring is None else EncryptingTx(tx, keyring, known)


def why_unreadable(keyring: Keyring | None, known: Collection[str], label: str) -> str | None:
    """`known` are the ids of the ledger's keys."""
    lacking = sorted(set(known).difference(keyring.ids if keyring else ()))
    if not lacking:
        return None
    has = f"has only {', '.join(keyring.ids)}" if keyring else "has no key"
    return (
        f"the ledger at {label} is encrypted with the key whose id is {' and '.join(lacking)}, and "
        f"this process {has}; add it to {VARIABLE} or to App(encryption_keys=)"
    )


async def known_keys(tx: Tx) -> dict[str, bool]:
    return {id: bool(writes) for id, writes in await tx.rows("SELECT id, writes FROM semel_keys")}


async def add_key(tx: Tx, id: str) -> None:
    await tx.run(
        "INSERT INTO semel_keys VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET writes = 1", id
    )
