"""Hooks are idempotent actions. The store accepts their commands along with each change."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from semel.core.command import Command
from semel.core.errors import InvalidInput
from semel.core.identity import HOOK_PREFIX
from semel.core.limits import checked_name
from semel.core.rule import FINISHED, State
from semel.core.signals import Refused
from semel.runtime import reading
from semel.runtime.binding import Binding
from semel.runtime.context import Context
from semel.runtime.declaration import Declaration
from semel.runtime.definition import Definition
from semel.runtime.invoke import is_async, require_ctx_and
from semel.store.session import HOOK_TERMS

F = TypeVar("F", bound=Callable[..., Any])
HOOK_STATES = (State.SUCCEEDED, State.FAILED, State.CANCELLED, State.IN_DOUBT, State.HELD)


def declarer(
    binding: Binding, action: str, states: Sequence[str], name: str | None
) -> Callable[[F], F]:
    if not states or any(state not in HOOK_STATES for state in states):
        raise InvalidInput(f"a hook takes one or more of {', '.join(HOOK_STATES)}, not {states!r}")

    def register(function: F) -> F:

        given = checked_name(name or getattr(function, "__name__", None), "a hook's name")
        hook = checked_name(HOOK_PREFIX + given, "a hook's name")
        require_ctx_and("command", function, f"the hook {given}")
        registry = binding.registry
        known = registry.actions.get(hook)
        if getattr(known and known.handler, "hook", None) is not function:  # else stacked
            registry.add(Definition(hook, _handler(binding, function), Declaration(HOOK_TERMS)))
        registry.subscriptions += [(hook, action, State(state).value) for state in states]
        registry.revision += 1
        return function

    return register


def _handler(binding: Binding, function: Callable[..., Any]) -> Callable[..., Any]:
    async def as_it_was(command: str, state: str, version: int, reason: str | None) -> Command:
        engine = binding.current()
        record = await reading.record_by_id(engine, command)
        if record is None:
            raise Refused("the command that fired this hook has been pruned")
        if record.version != version:
            record = dataclasses.replace(
                record,
                state=state,
                version=version,
                reason=reason,
                result=record.result if state == State.SUCCEEDED else None,
                finished_at=record.finished_at if state in FINISHED else None,
            )
        return engine.view(record)

    async def run(ctx: Context, command: str, state: str, version: int, reason: str | None) -> None:
        await function(ctx, await as_it_was(command, state, version, reason))

    def run_sync(ctx: Context, command: str, state: str, version: int, reason: str | None) -> Any:
        value = function(ctx, binding.block_on(as_it_was(command, state, version, reason)))
        # A plain decorator around an async hook has not done the work yet.
        return finish(value) if inspect.isawaitable(value) else None

    async def finish(work: Awaitable[object]) -> None:
        await work

    handler: Any = run if is_async(function) else run_sync
    handler.hook = function
    return handler  # type: ignore[no-any-return]
