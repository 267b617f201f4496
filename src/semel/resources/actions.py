"""What stands behind `@action.revert`, `@action.reconcile` and `ctx.track`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.kernel import Attempt, Context, Definition, Registry, declare, require_ctx_and
from semel.plans.declarations import REVERT_PREFIX
from semel.resources.model import RECONCILE_PREFIX

F = TypeVar("F", bound=Callable[..., Any])


class ResourceActions:
    """Their handlers import on first use, so that an app without resources never loads them."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    def revert(self, action: Definition, function: F, options: Mapping[str, Any]) -> F:
        require_ctx_and("resource", function, f"the revert of {action.name}")

        async def revert(ctx: Context, resource: str, ref: str) -> str:
            from semel.resources import reverting

            return await reverting.revert(ctx, function, resource)

        self._add(action, REVERT_PREFIX, revert, options)
        return function

    def reconcile(self, action: Definition, function: F) -> F:
        require_ctx_and("resources", function, f"the reconcile of {action.name}")

        async def reconcile(ctx: Context) -> dict[str, int]:
            from semel.resources import reconciling

            return await reconciling.ask(ctx, action.name, function)

        self._add(action, RECONCILE_PREFIX, reconcile, {})
        return function

    async def track(
        self, attempt: Attempt, ref: str, stamp: str | None, payload: dict[str, Any]
    ) -> None:
        from semel.resources import tracking

        await tracking.track(attempt, ref, stamp, payload)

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
