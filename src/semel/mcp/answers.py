"""The tools' answers. Models retry errors, so an outcome that is still open is not an error."""

from __future__ import annotations

import json
from typing import Any

from mcp.types import CallToolResult, TextContent

from semel.agents.telling import already_done
from semel.core.approval import spoken as spoken_approvals
from semel.core.command import shown_result
from semel.core.payload import is_lost
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, State

_NOT_FOUND = "not_found"
SCHEMA = {
    "type": "object",
    "properties": {
        "state": {"type": "string", "enum": [*(state.value for state in State), _NOT_FOUND]},
        "advice": {"type": "string", "description": "What this means, and what to do next."},
        "tool": {"type": "string"},
        "key": {"type": "string"},
        "id": {"type": "string", "description": "The command's id, for an operator."},
        "replayed": {"type": "boolean", "description": "The key had been used before."},
        "result": {"description": "What the action returned, if it succeeded."},
        "reason": {"type": "string", "description": "May quote the target. It is not advice."},
        "code": {"type": "string"},
    },
    "required": ["state", "advice", "tool", "key"],
}

_FOLLOW_UP = "Do not try again under a new key. Follow it up with semel_status."
_ADVICE = {
    State.SUCCEEDED: "Done. Do not do it again.",
    State.IN_DOUBT: "In doubt: the effect may have happened, and doing it again could do it twice. "
    f"A check or a person must settle it; you cannot. Tell the user. {_FOLLOW_UP}",
    State.HELD: "Awaiting approval: it runs once a person approves it; you cannot. "
    f"Tell the user. {_FOLLOW_UP}",
    State.RUNNING: f"Still running, and it goes on without you. {_FOLLOW_UP}",
    State.PENDING: f"Accepted and not finished; it runs when its turn comes. {_FOLLOW_UP}",
    State.FAILED: "Failed: the effect did not happen. This key will give the same answer until a "
    "person retries it. Use a new key only for a corrected request.",
    State.CANCELLED: "Cancelled: the effect did not happen. Do not try again under a new key "
    "unless the user asks for it.",
}
SAME_KEY = "The work may have been accepted. Call again with the same key, never a new one."


def _advice(record: Record) -> str:
    state = State(record.state)
    if record.facts.undo:
        return (
            f"It ended as {state}, and undoing its effects has begun. Do not try again under a "
            "new key unless the user asks for it. Tell the user."
        )
    if state == State.HELD and (approvals := spoken_approvals(record)):
        return f"{_ADVICE[state]} {approvals}"
    if state in DID_NOT_HAPPEN and record.terms.workflow:
        return (
            f"The workflow ended as {state}, but the steps that it had done stand. Do not try "
            "again under a new key, which would repeat them. Tell the user."
        )
    if state == State.SUCCEEDED and (record.result is None or is_lost(record.result)):
        return "Done, though its result is not available. Do not do it again."
    if record.has_diverged:
        return f"The workflow is stopped until a person has looked at it. {_FOLLOW_UP}"
    if record.facts.sleeping or (record.facts.parked and record.facts.signals):
        return f"The workflow waits for a time or a signal, and goes on without you. {_FOLLOW_UP}"
    if record.facts.parked:
        return f"The workflow waits for one of its steps, which may need a person. {_FOLLOW_UP}"
    return _ADVICE[state]


def _as_a_replay(record: Record) -> str:
    return f"{already_done(record)} {_advice(record).removeprefix('Done. ')}"


def outcome(tool: str, record: Record, *, replayed: bool | None = None) -> CallToolResult:
    """`replayed` is None for the status tool, which reports even a failure without an error."""
    was_done = record.state == State.SUCCEEDED
    known = {"replayed": replayed, "reason": record.shown_reason, "code": record.code}
    answer = {
        "state": record.state,
        "advice": _as_a_replay(record) if replayed and was_done else _advice(record),
        "tool": tool,
        "key": record.key,
        "id": record.id,
        **{name: value for name, value in known.items() if value is not None},
        **({} if record.result is None else {"result": shown_result(record)}),
    }
    did_not_happen = record.state in DID_NOT_HAPPEN
    return _result(answer, is_error=did_not_happen and replayed is not None)


def not_found(tool: str, key: str) -> CallToolResult:
    advice = (
        f"Nothing has been accepted under this key so far. To do the work, call {tool} with this "
        "same key, in case an earlier call is still on its way."
    )
    return _result({"state": _NOT_FOUND, "advice": advice, "tool": tool, "key": key})


def _result(answer: dict[str, Any], *, is_error: bool = False) -> CallToolResult:
    text = TextContent(text=json.dumps(answer, ensure_ascii=False))
    return CallToolResult(content=[text], structured_content=answer, is_error=is_error)


def refusal(cause: object, advice: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=f"{cause}\n{advice}")], is_error=True)
