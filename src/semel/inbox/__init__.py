"""Messages from providers that deliver at least once, each handled once."""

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
