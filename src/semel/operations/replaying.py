"""Trying new code on the workflows that are in flight, before it is deployed."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from semel.core.record import Record
from semel.runtime.binding import Binding
from semel.runtime.engine import Engine
from semel.runtime.invoke import enter
from semel.runtime.rehearsal import Verdict, rehearse
from semel.runtime.workflow import keeps_its_own_place
from semel.store import health, rows

_AT_ONCE = 250


class Replayed(NamedTuple):
    record: Record
    workflow: str
    verdict: Verdict


class _ReadOnlyEngine(Engine):
    """The new code's hooks and former names must not be declared to the ledger yet."""

    def stored_name(self, action: str) -> str:
        declared = self.registry.actions.get(action)
        return super().stored_name((declared and declared.renamed_from) or action)


async def replay(binding: Binding, url: str | None, *, lifespan: bool) -> AsyncIterator[Replayed]:
    """A pass of each unfinished workflow. The ledger takes no write from it."""
    engine = _ReadOnlyEngine(binding.registry, binding.chosen_url(url), binding.host, create=False)
    engine.ledger.close_gate()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(engine.close)
        stack.callback(setattr, binding, "engine", binding.engine)
        binding.engine = engine
        await engine.make_ready()
        deps = await enter(stack, binding.lifespan()) if lifespan and binding.lifespan else None
        async for page in _unfinished_workflows(engine):
            tried = (_replayed(engine, record, deps, lifespan) for record in page)
            for replayed in await asyncio.gather(*tried):
                yield replayed


async def _replayed(engine: Engine, record: Record, deps: Any, wrapped: bool) -> Replayed:
    name, action = engine.view(record).action, engine.action_of(record)
    if action is None or not action.terms.workflow:
        return Replayed(record, name, Verdict("conflicts", "The code has no such workflow."))
    arounds = engine.registry.arounds if wrapped else ()
    return Replayed(record, name, await rehearse(engine, action, record, deps, arounds))


async def _unfinished_workflows(engine: Engine) -> AsyncIterator[list[Record]]:
    app, read = engine.registry.name, engine.ledger.read
    ids = await read(lambda tx: health.unfinished_ids(tx, app))
    for start in range(0, len(ids), _AT_ONCE):
        page = await read(functools.partial(rows.by_ids, ids=ids[start : start + _AT_ONCE]))
        yield [
            record
            for record in sorted(page, key=lambda record: record.seq)
            if record.terms.workflow and record.finished_at is None
            if not (record.facts.stop or keeps_its_own_place(record))
        ]
