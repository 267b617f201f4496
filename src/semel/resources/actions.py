"""The built-in actions behind `@action.revert` and `@action.reconcile`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.kernel import Context, Definition, Registry, declare, require_ctx_and
from semel.resources.model import RECONCILE_PREFIX, REVERT_PREFIX, Owners

F = TypeVar("F", bound=Callable[..., Any])


class ResourceActions:
    """Their handlers import on first use, so that an app without resources never loads them."""

    def __init__(self, registry: Registry, owners: Owners) -> None:
        self.registry, self.owners = registry, owners

    def revert(self, action: Definition, function: F, options: Mapping[str, Any]) -> F:
        require_ctx_and("resource", function, f"the revert of {action.name}")

        async def revert(ctx: Context, resource: str, ref: str) -> str:
            from semel.resources import reverting

            return await reverting.revert(ctx, self.owners, function, resource)

        self._add(action, REVERT_PREFIX, revert, options)
        return function

    def reconcile(self, action: Definition, function: F) -> F:
        require_ctx_and("resources", function, f"the reconcile of {action.name}")

        async def reconcile(ctx: Context) -> dict[str, int]:
            from semel.resources import reconciling

            return await reconciling.ask(ctx, self.owners, action.name, function)

        self._add(action, RECONCILE_PREFIX, reconcile, {})
        return function

    def _add(
        self,
        action: Definition,
        prefix: str,
        handler: Callable[..., Any],
        options: Mapping[str, Any],
    ) -> None:
        name = checked_name(prefix + action.name, f"the name {prefix}{action.name}")
        if name in self.registry.actions:
            raise InvalidInput(f"{action.name} has a {handler.__name__} already")
        inherited = {"timeout": action.terms.timeout, "backoff": action.declared.backoff}
        declaration = declare(name, {**inherited, **options, "idempotent": True})
        former = action.renamed_from and prefix + action.renamed_from
        self.registry.add(Definition(name, handler, declaration, former))
