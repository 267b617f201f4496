"""A worker that begins only the commands that its one caller asks for.

`semel run`, `semel call` and an MCP server over stdio may end at any moment. If they took up the
ledger's backlog, they would leave other people's commands in doubt.
"""

from __future__ import annotations

from semel.runtime.registry import Registry


def work_only_on_request(registry: Registry) -> None:
    registry.asked_for = {}
    # Commands that a handler or a workflow submits count as asked for too.
    registry.on_draft.append(lambda draft: ask_for(registry, draft.action, draft.key))


def is_on_request(registry: Registry) -> bool:
    return registry.asked_for is not None


def ask_for(registry: Registry, stored_name: str, key: str) -> None:
    if registry.asked_for is not None:
        registry.asked_for.setdefault(stored_name, set()).add(key)


def stop_asking_for(registry: Registry, stored_name: str, key: str) -> None:
    if registry.asked_for and (keys := registry.asked_for.get(stored_name)):
        keys.discard(key)


def asked_for(registry: Registry) -> list[tuple[str, set[str]]]:
    """Each action's stored name with its keys. The sets are live, and the list is a copy."""
    return list((registry.asked_for or {}).items())
