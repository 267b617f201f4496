"""The providers that sign their webhooks."""

from __future__ import annotations

import hashlib
import hmac
import json
import time
from urllib.parse import unquote_to_bytes

from semel.core.errors import InvalidInput, missing_extra
from semel.core.limits import storable
from semel.inbox.message import Message, dig
from semel.inbox.source import Handshake, Headers, Webhook

_TOLERANCE_SECONDS = 300


def same(expected: str, given: str) -> bool:
    return hmac.compare_digest(expected.encode(), given.encode())


def required(document: object, name: str) -> str:
    if not (value := dig(document, name)):
        raise KeyError(name)
    return value


def _hex_hmac(secret: str, signed: bytes) -> str:
    return hmac.digest(secret.encode(), signed, "sha256").hex()


def _is_fresh(timestamp: str) -> bool:
    return abs(int(time.time()) - int(timestamp)) <= _TOLERANCE_SECONDS


class StandardWebhooks(Webhook):
    """The specification names no topic, so messages are unordered unless `topic` is given."""

    def _load_secrets(self) -> None:
        try:
            from standardwebhooks import webhooks
        except ModuleNotFoundError:
            raise missing_extra("StandardWebhooks", "inbox") from None
        self._mismatch = webhooks.WebhookVerificationError
        try:
            self._keys = {each: webhooks.Webhook(each) for each in self._secrets}
        except (ValueError, webhooks.EmptyWebhookSecretError):
            raise InvalidInput("StandardWebhooks: a secret is whsec_ and then base64") from None

    def _unsigned_handshake(self, headers: Headers) -> Handshake | None:
        if not (challenge := headers.get("webhook-challenge")):
            return None
        response = self._keys[self._secrets[0]].endpoint_verification_response(challenge)
        return Handshake(headers={"webhook-challenge-response": response})

    def verify(self, headers: Headers, body: bytes, secret: str) -> bool:
        try:
            self._keys[secret].verify(body, dict(headers), json_parse=False)
        except self._mismatch:
            return False
        return True

    def read(self, headers: Headers, body: bytes) -> Message:
        try:
            event = dig(json.loads(body), "type")
        except (ValueError, RecursionError):  # JSON is advised, not required
            event = None
        return Message(headers["webhook-id"], body, event=event)


class GitHub(Webhook):
    max_bytes = 25 * 1024 * 1024

    def verify(self, headers: Headers, body: bytes, secret: str) -> bool:
        return same(f"sha256={_hex_hmac(secret, body)}", headers["x-hub-signature-256"])

    def read(self, headers: Headers, body: bytes) -> Message | Handshake:
        if (event := headers.get("x-github-event")) == "ping":
            return Handshake("pong")
        if body.startswith(b"payload="):  # a form, which is what a new webhook is set to send
            body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
        document = json.loads(body)
        sender, topic = dig(document, "sender", "login"), dig(document, "repository", "full_name")
        return Message(headers["x-github-delivery"], body, sender, topic, event)


class Stripe(Webhook):
    def verify(self, headers: Headers, body: bytes, secret: str) -> bool:
        fields = [
            item.strip().partition("=")[::2] for item in headers["stripe-signature"].split(",")
        ]
        timestamp = dict(fields)["t"]
        expected = _hex_hmac(secret, f"{timestamp}.".encode() + body)
        signed = any(name == "v1" and same(expected, value) for name, value in fields)
        return signed and _is_fresh(timestamp)

    def read(self, headers: Headers, body: bytes) -> Message:
        event = json.loads(body)
        topic = dig(event, "data", "object", "id") or dig(event, "related_object", "id")
        return Message(
            required(event, "id"), body, dig(event, "account"), topic, dig(event, "type")
        )


class Slack(Webhook):
    """The Events API."""

    def verify(self, headers: Headers, body: bytes, secret: str) -> bool:
        timestamp = headers["x-slack-request-timestamp"]
        expected = _hex_hmac(secret, f"v0:{timestamp}:".encode() + body)
        return same(f"v0={expected}", headers["x-slack-signature"]) and _is_fresh(timestamp)

    def read(self, headers: Headers, body: bytes) -> Message | Handshake:
        envelope = json.loads(body)
        kind = required(envelope, "type")
        if kind == "url_verification":
            return Handshake(storable(required(envelope, "challenge")))
        if kind != "event_callback":  # such as app_rate_limited, which has no id
            return Message(hashlib.sha256(body).hexdigest(), body, event=kind)
        event = envelope.get("event")
        channel = dig(event, "channel") or dig(event, "item", "channel")
        return Message(
            required(envelope, "event_id"), body, dig(event, "user"), channel, dig(event, "type")
        )
