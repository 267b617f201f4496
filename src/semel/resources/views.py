"""Resources as JSON, with secrets masked. Every face shows these."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from semel import kernel
from semel.core.command import moment
from semel.core.payload import masked
from semel.core.record import Record
from semel.core.rule import State
from semel.kernel import Tx
from semel.resources.tables import ResourceRow

Json = dict[str, Any]


def why(record: Record, fleet: Sequence[kernel.WorkerInfo]) -> str | None:
    """The reason to show for a command that something else waits on."""
    if record.state == State.PENDING and not any(w.serves(record.action) for w in fleet):
        return f"no live worker has the action {record.action}. It goes on once one does."
    is_unapproved = record.state == State.HELD and not record.facts.over_budget
    return "it is held for approval." if is_unapproved else record.reason


async def resource_list(tx: Tx, found: Sequence[ResourceRow]) -> list[Json]:
    ids = [row.revert_command for row in found if row.revert_command]
    fleet = await kernel.read_workers(tx) if ids else []
    reverts = {
        record.id: {"command": record.id, "state": record.state, "reason": why(record, fleet)}
        for record in await kernel.commands_by_id(tx, ids)
    }
    return [
        {
            "id": row.id,
            "app": row.app,
            "action": row.action,
            "ref": row.ref,
            "stamp": row.stamp,
            "payload": masked(row.payload, json.loads(row.secrets)),
            "state": row.state,
            "stateVersion": row.version,
            "run": row.run,
            "command": row.command,
            "createdAt": moment(row.created_at).isoformat(),
            "revert": reverts.get(row.revert_command or ""),
        }
        for row in found
    ]
