"""Everything that an app declares."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from semel.core.errors import InvalidInput, NotFound
from semel.core.identity import HOOK_PREFIX, INBOX_PREFIX
from semel.core.spelling import suggestion
from semel.runtime.invoke import Around

if TYPE_CHECKING:
    from semel.core.intake import Draft
    from semel.runtime.action import Action
    from semel.runtime.engine import Engine
    from semel.runtime.spans import Spans

BUILT_IN_PREFIXES = (HOOK_PREFIX, INBOX_PREFIX, "semel.")

# Entered once the worker has started, and left before it stops: a poller, say, or a schedule.
Service = Callable[["Engine"], AbstractAsyncContextManager[object]]


class Registry:
    def __init__(self, name: str) -> None:
        self.name = name
        self.actions: dict[str, Action[..., Any]] = {}
        self.subscriptions: list[tuple[str, str, str]] = []  # hook, action or "*", state
        self.arounds: list[Around] = []
        self.services: list[Service] = []
        self.pollers: list[Service] = []  # services that take messages from their source
        self.on_draft: list[Callable[[Draft], object]] = []  # in the caller's context
        self.spans: Spans | None = None  # looked for whenever the app is opened or first used
        self.doors: dict[str, Any] = {}  # each door's own declarations, by its name
        # Keys by stored action name. If set, a worker begins only these commands and hooks, and
        # runs no service: it is there for one caller's work, as under `semel run`.
        self.asked_for: dict[str, set[str]] | None = None
        self.revision = 0  # raised by any declaration that the ledger must hear of

    def add(self, action: Action[..., Any]) -> None:
        names = {action.name, action._renamed_from} - {None}
        for other in self.actions.values():
            if clash := names & {other.name, other._renamed_from}:
                raise InvalidInput(
                    f"the app {self.name!r} already uses the name {clash.pop()!r}; "
                    "give one of the two another"
                )
        self.actions = {**self.actions, action.name: action}  # other threads may be reading it
        self.revision += 1

    def keys_to_begin(self, stored_name: str) -> list[str] | None:
        """None if a worker may begin any command of this action."""
        if self.asked_for is None or stored_name.startswith(HOOK_PREFIX):
            return None
        return list(self.asked_for.get(stored_name, ()))

    def public(self) -> dict[str, Action[..., Any]]:
        """The actions that users declared themselves."""
        return {n: a for n, a in self.actions.items() if not n.startswith(BUILT_IN_PREFIXES)}

    def require(self, name: str) -> Action[..., Any]:
        if name in self.actions:
            return self.actions[name]
        known = sorted(self.public())
        hint = suggestion(name, known) or f"; it has: {', '.join(known) or 'none'}"
        raise NotFound(f"the app {self.name!r} has no action {name!r:.80}{hint}")
