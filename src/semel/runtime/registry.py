"""Everything that an app declares."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from semel.core.budgets import Budget
from semel.core.errors import InvalidInput, NotFound
from semel.core.flow import Limit
from semel.core.identity import HOOK_PREFIX, UNDO_ACTION, UNDO_PREFIX
from semel.core.intake import Draft
from semel.core.spelling import suggestion
from semel.runtime.definition import Definition
from semel.runtime.invoke import Around
from semel.runtime.services import Services
from semel.store.extensions import EXTENSIONS
from semel.store.keyring import Keyring
from semel.store.policy import UNDO

if TYPE_CHECKING:
    from semel.runtime.spans import Spans

# Entered once the worker has started, and left before it stops: a poller, say, or a schedule.
Background = Callable[[], AbstractAsyncContextManager[object]]


# The actions whose commands follow from those of others, and that no caller asks for.
FOLLOW_UPS = (HOOK_PREFIX, UNDO_ACTION)


def is_built_in(action: str) -> bool:
    """Whether this is the name of one of semel's own actions, which users cannot take."""
    return action.startswith((*FOLLOW_UPS, "semel.")) or any(
        action.startswith(extension.action_prefixes) for extension in EXTENSIONS
    )


class Registry:
    def __init__(self, name: str) -> None:
        self.name = name
        self.actions: dict[str, Definition] = {}
        self.budgets: dict[str, Budget] = {}
        self.limits: dict[str, Limit] = {}
        self.subscriptions: list[tuple[str, str, str]] = []  # hook, action or "*", state
        self.arounds: list[Around] = []
        self.background: list[Background] = []
        self.pollers: list[Background] = []  # those that take messages from their source
        # Each says whether this process must not begin an action's commands for now.
        self.holds: list[Callable[[Definition], bool]] = []
        self.on_draft: list[Callable[[Draft], object]] = []  # in the caller's context
        self.spans: Spans | None = None  # looked for whenever the app is opened or first used
        self.services = Services()
        self.keyring: Keyring | None = None  # if the app was given its own
        self.undoing: Definition | None = None  # is added with the first undo or `undo=True`
        # Keys by stored action name. If set, a worker begins only these commands and hooks, and
        # runs nothing in the background: it is there for one caller's work, as under `semel run`.
        self.asked_for: dict[str, set[str]] | None = None
        self.begun_unasked: set[str] = set()  # actions that are safe to cut off, whoever asked
        self.revision = 0  # raised by any declaration that the ledger must hear of

    def add(self, action: Definition) -> None:
        names = {action.name, action.renamed_from} - {None}
        for other in self.actions.values():
            if clash := names & {other.name, other.renamed_from}:
                raise InvalidInput(
                    f"the app {self.name!r} already uses the name {clash.pop()!r}; "
                    "give one of the two another"
                )
        added = {action.name: action}
        undoes_steps = action.terms.workflow and action.terms.undo
        if self.undoing is not None and (undoes_steps or action.name.startswith(UNDO_PREFIX)):
            added[UNDO_ACTION] = self.undoing
        if undoes_steps:
            self.subscriptions.append((UNDO_PREFIX + action.name, action.name, UNDO))
        for limit in action.declared.limits:
            if self.limits.get(limit.name) != limit:  # it came from a module, or from another app
                self.add_limit(limit)
        self.actions = {**self.actions, **added}  # other threads may be reading it
        self.revision += 1

    def add_limit(self, limit: Limit) -> Limit:
        if limit.name in self.limits:
            raise InvalidInput(f"the limit {limit.name!r} is already declared")
        self.limits[limit.name] = limit
        return limit

    def add_budget(self, budget: Budget) -> None:
        if budget.name in self.budgets:
            raise InvalidInput(f"the budget {budget.name!r} is already declared")
        self.budgets = {**self.budgets, budget.name: budget}
        self.revision += 1

    def keys_to_begin(self, stored_name: str) -> list[str] | None:
        """None if a worker may begin any command of this action."""
        is_for_anyone = stored_name.startswith(FOLLOW_UPS) or stored_name in self.begun_unasked
        if self.asked_for is None or is_for_anyone:
            return None
        return list(self.asked_for.get(stored_name, ()))

    def public(self) -> dict[str, Definition]:
        """The actions that users declared themselves."""
        return {n: a for n, a in self.actions.items() if not is_built_in(n)}

    def require(self, name: str) -> Definition:
        if name in self.actions:
            return self.actions[name]
        known = sorted(self.public())
        hint = suggestion(name, known) or f"; it has: {', '.join(known) or 'none'}"
        raise NotFound(f"the app {self.name!r} has no action {name!r:.80}{hint}")
