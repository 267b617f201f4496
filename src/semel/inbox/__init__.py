"""Messages from providers that deliver at least once, each handled once."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from semel.inbox.jetstream import JetStream
    from semel.inbox.message import Message
    from semel.inbox.source import Handshake, Poller, Source, Webhook
    from semel.inbox.telegram import TelegramPolling, TelegramWebhook
    from semel.inbox.webhooks import GitHub, Slack, StandardWebhooks, Stripe

__all__ = [
    "GitHub",
    "Handshake",
    "JetStream",
    "Message",
    "Poller",
    "Slack",
    "Source",
    "StandardWebhooks",
    "Stripe",
    "TelegramPolling",
    "TelegramWebhook",
    "Webhook",
]


_PUBLIC_MODULES = ("message", "source", "webhooks", "telegram", "jetstream")


def __getattr__(name: str) -> Any:
    # `import semel` loads this package for its tables, and must not pay for the sources as well.
    if name in __all__:
        for module in _PUBLIC_MODULES:
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
