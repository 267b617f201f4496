"""The outlines of each action's arguments and result, kept for processes that lack its code."""

from __future__ import annotations

import contextlib
import json
from typing import TYPE_CHECKING, NamedTuple

from semel.core.errors import InvalidInput
from semel.core.payload import compact_json
from semel.core.record import Record
from semel.runtime.registry import Registry, is_built_in
from semel.store import signatures
from semel.store.database import Tx
from semel.store.ledger import Ledger

if TYPE_CHECKING:
    from semel.core.values.outline import Outline


class Known(NamedTuple):
    arguments: Outline
    is_untyped: bool  # the arguments are plain JSON, with nothing for a validator to do
    result: Outline
    result_runs_code: bool


async def publish(ledger: Ledger, registry: Registry) -> None:
    app, ours = registry.name, {}
    for name, action in registry.public().items():
        with contextlib.suppress(InvalidInput):  # a bad annotation is reported when it is needed
            arguments, result = action.codec.arguments, action.codec.result
            described = [arguments.outline.root, arguments.is_untyped]
            described += [result.outline.root, result.runs_code]
            ours[ledger.policy.stored_name(app, name)] = compact_json(described)
    held = await ledger.read(lambda tx: signatures.of_app(tx, app)) if ours else {}
    if news := {action: text for action, text in ours.items() if held.get(action) != text}:
        await ledger.transact(lambda s: signatures.write(s.tx, app, news), repeatable=True)


async def read(tx: Tx, record: Record) -> Known | None:
    from semel.core.values.outline import Outline

    if (text := await signatures.of_action(tx, record.app, record.action)) is None:
        return None
    arguments, is_untyped, result, runs_code = json.loads(text)
    return Known(Outline(arguments), is_untyped, Outline(result), runs_code)


def is_expected(record: Record) -> bool:
    """Whether its action should have an outline. Those of semel's own actions are not kept."""
    return not is_built_in(record.action)
