"""Locking the commands above and below a command.

A workflow's *steps* are its children, and the commands that it asked for after another caller had
accepted them. A step's *askers* are all the workflows whose step it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from semel.core.record import Record
from semel.host import Host
from semel.store import rows
from semel.store.database import Tx


class Locking(Protocol):
    """As much of a `Session` as is used here."""

    tx: Tx
    now: float
    host: Host

    async def load(self, ids: Iterable[str]) -> dict[str, Record]: ...

    async def adopt_all(self, records: Iterable[Record]) -> list[Record]: ...


async def children(session: Locking, workflow: Record) -> list[Record]:
    if not workflow.terms.workflow:
        return []
    return await session.adopt_all(await rows.lock_children(session.tx, workflow.id))


async def ancestors(session: Locking, record: Record) -> list[Record]:
    """Its parent first."""
    found: list[Record] = []
    while record.parent and (parent := (await session.load([record.parent])).get(record.parent)):
        found.append(record := parent)
    return found


async def steps_of(session: Locking, workflow: Record) -> list[Record]:
    if not workflow.terms.workflow:
        return []
    sql = "SELECT command FROM semel_shared_steps WHERE workflow = ? ORDER BY command"
    shared = [row[0] for row in await session.tx.rows(sql, workflow.id)]
    return [*await children(session, workflow), *(await session.load(shared)).values()]


async def steps_below(session: Locking, root: Record) -> list[Record]:
    """At every depth, and each once."""
    found, unvisited = {root.id: root}, [root]
    while unvisited:
        for step in await steps_of(session, unvisited.pop()):
            if step.id not in found:
                found[step.id] = step
                unvisited.append(step)
    return list(found.values())[1:]


async def asker_ids(tx: Tx, steps: Sequence[Record]) -> dict[str, set[str]]:
    """By the step's id."""
    askers = {step.id: {step.parent} if step.parent else set() for step in steps}
    shared = "SELECT command, workflow FROM semel_shared_steps WHERE command IN (?*)"
    for command, workflow in await tx.rows(shared, list(askers)) if askers else ():
        askers[command].add(workflow)
    return askers


async def askers_of(session: Locking, steps: Sequence[Record]) -> dict[str, list[Record]]:
    ids = await asker_ids(session.tx, steps)
    found = await session.load(sorted(set().union(*ids.values())))
    return {step: [found[id] for id in sorted(ids[step]) if id in found] for step in ids}


async def workflows_above(session: Locking, record: Record) -> list[Record]:
    """Its askers, theirs and so on, the nearest first."""
    found, level = {record.id: record}, [record]
    while level:
        askers = (await askers_of(session, level)).values()
        level = list({a.id: a for each in askers for a in each if a.id not in found}.values())
        found |= {asker.id: asker for asker in level}
    return list(found.values())[1:]
