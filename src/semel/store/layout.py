"""The tables and indexes that the migrations make, and what a database really has."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from semel.store import schema
from semel.store.database import Tx


class Table(NamedTuple):
    name: str
    columns: dict[str, str]  # to their types in a `Batch`
    key: list[str]


@cache
def declared(kind: str) -> tuple[str, ...]:
    """The names of every TABLE or INDEX, in the order in which they are made."""
    names: list[str] = []
    for _, file in schema.migrations():
        script = file.read_text(encoding="utf-8")
        for verb, name in re.findall(rf"^(CREATE|DROP) (?:UNIQUE )?{kind} (\w+)", script, re.M):
            (names.append if verb == "CREATE" else names.remove)(name)
    return tuple(names)


async def missing(tx: Tx) -> list[str]:
    wanted = [*declared("TABLE"), *declared("INDEX")]
    found = await tx.existing(wanted)
    return [name for name in wanted if name not in found]


async def table(tx: Tx, name: str) -> Table:
    columns = await tx.columns(name)
    key = sorted((column.place_in_key, column.name) for column in columns if column.place_in_key)
    return Table(name, {c.name: c.type for c in columns}, [column for _, column in key])
