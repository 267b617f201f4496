"""Joins resources to an app."""

from __future__ import annotations

from typing import Any

from semel.core.command import Command
from semel.kernel import RESOURCE_DECLARER, RESOURCE_TRACKER, Action, Attempt, Binding
from semel.resources.actions import ResourceActions
from semel.resources.model import RECONCILE_PREFIX, Owners


class Resources:
    def __init__(self, binding: Binding, owners: Owners) -> None:
        self._binding, self._owners = binding, owners
        binding.registry.services[RESOURCE_TRACKER] = self
        binding.registry.services[RESOURCE_DECLARER] = ResourceActions(binding.registry, owners)

    async def ask_to_reconcile(self, module: str | None) -> list[Command]:
        binding, prefix = self._binding, RECONCILE_PREFIX + (f"{module}." if module else "")
        return [
            await Action[..., Any](binding, action).once(binding.host.new_id()).submit()
            for name, action in binding.registry.actions.items()
            if name.startswith(prefix)
        ]

    async def track(
        self, attempt: Attempt, ref: str, stamp: str | None, payload: dict[str, Any]
    ) -> None:
        from semel.resources import tracking

        await tracking.track(attempt, self._owners, ref, stamp, payload)
