"""Joins resources to an app."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from semel.core.command import Command
from semel.kernel import BINDING, RESOURCE_DECLARER, RESOURCE_TRACKER, Action, Attempt, Registry
from semel.resources.actions import ResourceActions
from semel.resources.model import RECONCILE_PREFIX


def join(registry: Registry) -> None:
    actions = ResourceActions(registry)
    registry.services[RESOURCE_DECLARER] = actions
    registry.services[RESOURCE_TRACKER] = actions
    registry.background.append(partial(_at_start, registry))


@contextlib.asynccontextmanager
async def _at_start(registry: Registry) -> AsyncIterator[None]:
    await ask_to_reconcile(registry)
    yield


async def tear_down(attempt: Attempt, run_id: str) -> str:
    from semel.resources import teardown

    return await teardown.one_pass(attempt, run_id)


async def ask_to_reconcile(registry: Registry, module: str | None = None) -> list[Command]:
    """It takes an app's registry, and asks about all of its resources or about one module's."""
    binding = registry.services[BINDING]
    prefix = RECONCILE_PREFIX + (f"{module}." if module else "")
    return [
        await Action[..., Any](binding, action).once(binding.host.new_id()).submit()
        for name, action in registry.actions.items()
        if name.startswith(prefix)
    ]
