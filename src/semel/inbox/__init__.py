"""Messages from providers that deliver at least once, each handled once."""

from typing import TYPE_CHECKING, Any

from semel import extras

if TYPE_CHECKING:
    from semel.inbox.history import Exchange, Reply, recent
    from semel.inbox.jetstream import JetStream
    from semel.inbox.message import Message
    from semel.inbox.source import Handshake, Poller, Source, Webhook
    from semel.inbox.telegram import TelegramPolling, TelegramWebhook
    from semel.inbox.webhooks import GitHub, Slack, StandardWebhooks, Stripe

__all__ = [
    "Exchange",
    "GitHub",
    "Handshake",
    "JetStream",
    "Message",
    "Poller",
    "Reply",
    "Slack",
    "Source",
    "StandardWebhooks",
    "Stripe",
    "TelegramPolling",
    "TelegramWebhook",
    "Webhook",
    "recent",
]

_HOMES = {
    **dict.fromkeys(("Exchange", "Reply", "recent"), ("history",)),
    "JetStream": ("jetstream",),
    "Message": ("message",),
    **dict.fromkeys(("Handshake", "Poller", "Source", "Webhook"), ("source",)),
    **dict.fromkeys(("TelegramPolling", "TelegramWebhook"), ("telegram",)),
    **dict.fromkeys(("GitHub", "Slack", "StandardWebhooks", "Stripe"), ("webhooks",)),
}


def __getattr__(name: str) -> Any:
    # `import semel` loads this package for its tables, and must not pay for the sources as well.
    return extras.load(__name__, name, _HOMES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
