"""Asking an option source for its values."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from semel.core.errors import Error, InvalidInput, NotFound
from semel.core.spelling import no_such
from semel.host import Host
from semel.kernel import Engine, Registry, describe
from semel.loops import in_thread
from semel.plans.declarations import declarations_of
from semel.plans.tables import plans

MOST_CHOICES = 2_000


class Choice(NamedTuple):
    value: str | int
    label: str


class _InvalidChoices(InvalidInput):
    """The source answered, but not with something that can be offered."""


async def offered(
    registry: Registry, ready: Callable[[], Awaitable[Engine]], name: str, *, remember: bool
) -> list[Choice]:
    """The source's values. If it cannot answer, those that the ledger last stored for it."""
    app, sources = registry.name, declarations_of(registry).sources
    if name not in sources:
        raise NotFound(no_such("option source", name, sources))
    try:
        found = await _ask(name, sources[name])
    except _InvalidChoices:
        raise
    except Exception as error:
        with contextlib.suppress(Error):
            ledger = (await ready()).ledger
            if kept := await ledger.read(lambda tx: plans.recall_options(tx, app, name)):
                return [Choice(*pair) for pair in json.loads(kept)]
        raise InvalidInput(f"the option source {name!r} failed: {describe(error)}") from None
    if remember:
        ledger, text = (await ready()).ledger, json.dumps(found)
        if await ledger.read(lambda tx: plans.recall_options(tx, app, name)) != text:
            await ledger.transact(lambda s: plans.remember_options(s.tx, app, name, text))
    return found


async def _ask(name: str, source: Callable[[], Any]) -> list[Choice]:
    """It gives values, pairs of a value and a label, or a mapping from values to labels."""
    given = await in_thread(Host(), source)
    given = await given if inspect.isawaitable(given) else given
    items = given.items() if isinstance(given, Mapping) else given
    choices = []
    for item in itertools.islice(items, MOST_CHOICES + 1):
        value, label = item if isinstance(item, tuple | list) and len(item) == 2 else (item, item)
        if not isinstance(value, str | int):
            raise _InvalidChoices(
                f"the option source {name!r} gave {value!r:.80}, not text or an integer"
            )
        choices.append(Choice(value, str(label)))
    if len(choices) > MOST_CHOICES:
        raise _InvalidChoices(
            f"the option source {name!r} has more than the limit of {MOST_CHOICES:,} values"
        )
    return choices
