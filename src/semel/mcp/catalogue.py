"""How actions are described to a model."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from mcp.types import Tool, ToolAnnotations
from pydantic import PydanticUserError

from semel.core.errors import InvalidInput
from semel.core.limits import NAME_CHARS
from semel.core.payload import MASK
from semel.mcp.answers import SCHEMA
from semel.runtime.definition import Definition

STATUS = "semel_status"
INSTRUCTIONS = (
    "These tools have real effects, and each starts at most once for its key. Choose a key that "
    "names the work, and use that same key whenever you call again for that work. A new key is "
    f"new work. Follow the `advice` in each result, and use {STATUS} to see what became of a call."
)
# MCP itself allows dots and 128 characters, but models' own APIs are stricter.
_TOOL_NAME_CHARS = 64
_KEY = {"type": "string", "minLength": 1, "maxLength": NAME_CHARS}


class Offer(NamedTuple):
    action: Definition
    key_parameter: str
    tool: Tool


def offers(actions: Iterable[Definition]) -> dict[str, Offer]:
    """By the tool's name."""
    found: dict[str, Offer] = {}
    for action in actions:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", action.name)[:_TOOL_NAME_CHARS]
        if name == STATUS or (name in found and found[name].action is not action):
            other = repr(found[name].action.name) if name in found else "semel's own status"
            raise InvalidInput(f"{action.name!r} and {other} would both be the tool {name!r}")
        key = "key"
        while key in action.codec.parameters:
            key = f"work_{key}"
        found[name] = Offer(action, key, _tool(name, action, key))
    return found


def _tool(name: str, action: Definition, key: str) -> Tool:
    terms, risk = action.terms, action.declared.risk
    paragraphs = [
        inspect.cleandoc(action.doc or f"Runs {action.name}."),
        f"`{key}` names the work, not the call: build it from what the work is about, such as "
        "'invoice-1042', never from the time or at random. It stays the same on a retry. After an "
        f"error, a timeout or a lost answer, call again with the same `{key}` and arguments: you "
        "get the first call's outcome, and nothing happens twice. A new key does the work again.",
    ]
    if terms.approval:
        which = "Each call waits" if action.approve_when is None else "Some calls wait"
        paragraphs.append(f"{which} for a person's approval, which you cannot give.")
    if risk == "destructive":
        paragraphs.append("This action is destructive.")
    return Tool(
        name=name,
        title=action.name,
        description="\n\n".join(paragraphs),
        input_schema=_input_schema(action, key),
        output_schema=SCHEMA,
        annotations=ToolAnnotations(
            read_only_hint=False,
            destructive_hint=risk != "notify",  # False would promise that it only adds
            idempotent_hint=True,  # true for equal arguments, as the key is one of them
            open_world_hint=True,
        ),
        _meta={"semel/risk": risk, "semel/approval": terms.approval},
    )


def _input_schema(action: Definition, key: str) -> dict[str, Any]:
    try:
        schema = action.codec.arguments.json_schema()
    except PydanticUserError as error:
        cause = error.message.splitlines()[0]
        raise InvalidInput(f"the arguments of {action.name} have no JSON Schema: {cause}") from None
    for holder in (schema, *schema.get("$defs", {}).values()):
        for field in holder.get("properties", {}).values():
            # A model would send the mask back as the secret.
            if field.get("writeOnly") or MASK in str(field.get("default")):
                field.pop("default", None)
    about = "Names this unit of work. The same on every retry; new only for new work."
    return {
        **schema,
        "properties": {key: {**_KEY, "description": about}, **schema.get("properties", {})},
        "required": [key, *schema.get("required", ())],
    }


def status_tool(names: Iterable[str], longest_wait: float) -> Tool:
    return Tool(
        name=STATUS,
        title="Status of earlier work",
        description="Tells what became of the work under a key. Use it to follow up a call that "
        "was in doubt, awaiting approval or unfinished, or that gave no answer. It cannot "
        "approve, resolve, retry or cancel anything: those are for a person.",
        input_schema={
            "type": "object",
            "properties": {
                "tool": {"type": "string", "enum": list(names), "description": "What was called."},
                "key": {**_KEY, "description": "The key that it was called with."},
                "wait": {
                    "type": "boolean",
                    "default": False,
                    "description": f"Wait up to {longest_wait:g} s for the work to finish.",
                },
            },
            "required": ["tool", "key"],
            "additionalProperties": False,
        },
        output_schema=SCHEMA,
        annotations=ToolAnnotations(
            read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
        ),
    )
