"""Declaring an inbox. A message is a workflow's command, keyed by the provider's id."""

from __future__ import annotations

import base64
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from semel.core.errors import InvalidInput, NotFound
from semel.core.intake import Draft
from semel.core.signals import Refused
from semel.inbox import failover, polling, sending
from semel.inbox.intake import Inbox
from semel.inbox.message import Message, Storage
from semel.inbox.readiness import READINESS, Readiness
from semel.inbox.source import Poller, Source, Topic, Webhook
from semel.inbox.tables import bodies
from semel.inbox.tables.letters import INBOX_PREFIX
from semel.inbox.tables.markers import ORIGIN
from semel.kernel import (
    Action,
    Binding,
    Context,
    Definition,
    Registry,
    ServiceKey,
    context_state,
    current_pass,
    declare,
    is_async,
    require_ctx_and,
)

INBOXES = ServiceKey[dict[str, Inbox]]()


def checked_word(name: object, what: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise InvalidInput(
            f"{what} must be 1 to 64 letters, digits, dots, dashes or underscores, not {name!r:.80}"
        )
    return name


def webhook_inbox(registry: Registry, name: str) -> Inbox:
    inbox = (registry.services.get(INBOXES) or {}).get(name)
    if inbox is None or not isinstance(inbox.source, Webhook):
        raise NotFound(f"no inbox called {name!r:.80} takes webhooks")
    return inbox


def declarer(
    binding: Binding, name: str, source: Source, subject: Topic | None, options: Mapping[str, Any]
) -> Callable[[Callable[..., Any]], Action[..., Any]]:
    action_name = INBOX_PREFIX + checked_word(name, "an inbox's name")
    if not isinstance(source, Webhook | Poller):
        raise InvalidInput(f"{action_name}: source must be one such as semel.inbox.GitHub(secret)")
    if subject is not None and (not callable(subject) or is_async(subject)):
        raise InvalidInput(f"{action_name}: subject must be a plain function of the message")
    declaration = declare(action_name, options, workflow=True)
    former = options.get("renamed_from")
    former = former and INBOX_PREFIX + checked_word(former, f"{action_name}: renamed_from")

    def register(function: Callable[..., Any]) -> Action[..., Any]:
        if not is_async(function):
            raise InvalidInput(f"{action_name}: the handler is a workflow, so it must be async")
        require_ctx_and("message", function, f"{action_name}: the handler")
        registry = binding.registry
        handler = _handler(binding, function)
        action = Definition(action_name, handler, declaration, former)
        registry.add(action)
        if not registry.services.get(INBOXES):
            registry.add(sending.marker_action(binding))
            registry.on_draft.append(_inherit_origin)
            readiness = registry.services[READINESS] = Readiness(binding)
            registry.holds.append(readiness.holds)
            registry.pollers.append(functools.partial(failover.service, binding, readiness))
        inbox = Inbox(name, source, action, binding, subject)
        registry.services.setdefault(INBOXES, {})[name] = inbox
        if isinstance(source, Poller):
            registry.pollers.append(functools.partial(polling.service, inbox, source))
        return Action(binding, action)

    return register


def _inherit_origin(draft: Draft) -> None:
    """Whatever a message's handler starts, at any depth, is a reply to that message."""
    parent = current_pass.get()
    if parent is not None and parent.attempt.record.app == draft.app:
        if origin := parent.attempt.record.facts.door.get(ORIGIN):
            draft.door = {**(draft.door or {}), ORIGIN: origin}


def _handler(binding: Binding, function: Callable[..., Any]) -> Callable[..., Any]:
    async def handle(
        ctx: Context,
        sender: str | None,
        topic: str | None,
        event: str | None,
        size: int,
        kept: Storage,
        body: str | None,
    ) -> Any:
        if kept == "dropped":
            raise Refused(f"Its body of {size:,} bytes was over max_bytes, and was not kept.")
        if kept == "apart":
            data = await binding.current().ledger.read(
                lambda tx: bodies.read(tx, context_state(ctx).record.id)
            )
            if len(data) != size:
                raise Refused("Its body is no longer in the ledger.")
        else:
            data = base64.b64decode(body or "") if kept == "base64" else (body or "").encode()
        return await function(ctx, Message(ctx.key, data, sender, topic, event))

    handle.__doc__ = function.__doc__
    return handle
