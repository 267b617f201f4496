"""Requests are signed by each provider's own library, where it has one."""

import hmac
import json
import time
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
import standardwebhooks
import stripe
from slack_sdk.signature import SignatureVerifier

import semel
from semel.inbox import GitHub, Message, Slack, StandardWebhooks, Stripe, TelegramWebhook, Webhook
from tests.inbox.support import SECRET, client_of, standard_headers, update

OLD, WRONG = "whsec_b2xkLXNlY3JldA==", "whsec_d3Jvbmctc2VjcmV0"


def standard(body, secret, at):
    return standard_headers("msg_1", body, secret, datetime.fromtimestamp(at, UTC))


def github(body, secret, at=None, event="push"):
    digest = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {
        "X-Hub-Signature-256": f"sha256={digest}",
        "X-GitHub-Delivery": "d-1",
        "X-GitHub-Event": event,
    }


def stripe_headers(body, secret, at):
    header = stripe.WebhookSignature.generate_signature_header(body.decode(), secret, at)
    return {"Stripe-Signature": f"{header},v1=00,v0=11"}


def slack(body, secret, at):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=body)
    return {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": str(at)}


def telegram(body, secret, at):
    return {"X-Telegram-Bot-Api-Secret-Token": secret}


PUSH = {"repository": {"full_name": "o/r"}, "sender": {"login": "octo"}}
PAID = {"id": "evt_1", "type": "invoice.paid", "data": {"object": {"id": "in_1"}}}
SAID = {
    "type": "event_callback",
    "event_id": "Ev1",
    "event": {"type": "message", "user": "U1", "channel": "C1"},
}
PROVIDERS = {
    StandardWebhooks: (standard, {"type": "user.made"}, ("msg_1", None, None, "user.made")),
    GitHub: (github, PUSH, ("d-1", "octo", "o/r", "push")),
    Stripe: (stripe_headers, PAID, ("evt_1", None, "in_1", "invoice.paid")),
    Slack: (slack, SAID, ("Ev1", "U1", "C1", "message")),
    TelegramWebhook: (telegram, update(5), ("5", "42", "7", "message")),
}


@pytest.fixture
async def inbox(sqlite_url):
    app = semel.App("shop", url=sqlite_url)

    class Probe:
        def __init__(self, source):
            self.seen = []

            @app.inbox("hook", source=source)
            async def hook(ctx, message):
                self.seen.append(message)

        async def post(self, body, headers):
            answer = await client_of(app).post("/inbox/hook", content=body, headers=headers)
            await app.drain()
            self.stored = await app.list()
            return answer

    async with app:
        yield Probe


@pytest.mark.parametrize("kind", PROVIDERS)
async def test_only_a_true_and_fresh_signature_is_taken(inbox, kind):
    sign, document, expected = PROVIDERS[kind]
    probe, body, now = inbox(kind(SECRET, OLD)), json.dumps(document).encode(), int(time.time())
    good = sign(body, SECRET, now)
    refused = [(body, {}), (body, sign(body, WRONG, now))]
    refused += [(body, dict.fromkeys(good, junk)) for junk in ("", "t=,v1", b"\xe9", "9" * 5000)]
    if kind is not TelegramWebhook:
        refused.append((body + b" ", good))
    if kind in (StandardWebhooks, Stripe, Slack):
        refused += [(body, sign(body, SECRET, now + shift)) for shift in (-400, 4000)]
    for attempt in refused:
        assert (await probe.post(*attempt)).status_code == 401
    assert probe.stored == []
    assert (await probe.post(body, sign(body, OLD, now))).json() == {"replayed": False}
    assert (await probe.post(body, good)).json() == {"replayed": True}
    assert [(m.id, m.sender, m.topic, m.event) for m in probe.seen] == [expected]
    assert probe.seen[0].json() == document


@pytest.mark.parametrize("kind", [Stripe, Slack, TelegramWebhook])
async def test_a_signed_body_with_no_message_in_it_is_400(inbox, kind):
    probe, sign = inbox(kind(SECRET)), PROVIDERS[kind][0]
    for body in (b"", b"{}", b"[1]", b"null", b"{", b"[" * 100_000):
        assert (await probe.post(body, sign(body, SECRET, int(time.time())))).status_code == 400
    assert probe.stored == []


async def test_slacks_challenge_is_answered_only_when_signed(inbox):
    probe, body = inbox(Slack(SECRET)), b'{"type": "url_verification", "challenge": "<b>c"}'
    assert (await probe.post(body, {})).status_code == 401
    answer = await probe.post(body, slack(body, SECRET, int(time.time())))
    assert (answer.status_code, answer.text, probe.stored) == (200, "<b>c", [])
    assert answer.headers["content-type"].startswith("text/plain")


async def test_the_standard_challenge_is_answered(inbox):
    probe = inbox(StandardWebhooks([SECRET, OLD]))
    answer = await probe.post(b"", {"webhook-challenge": "abc"})
    response = answer.headers["webhook-challenge-response"]
    standardwebhooks.Webhook(SECRET).verify_endpoint_verification_response("abc", response)
    assert (answer.status_code, probe.stored) == (200, [])


async def test_githubs_ping_is_answered_and_its_form_is_read_as_json(inbox):
    probe, document = inbox(GitHub(SECRET)), {**PUSH, "text": "a+b é&"}
    answer = await probe.post(b"{}", github(b"{}", SECRET, event="ping"))
    assert (answer.status_code, probe.stored) == (200, [])
    form = urlencode({"payload": json.dumps(document)}).encode()
    await probe.post(form, github(form, SECRET))
    assert probe.seen[0].json() == document


async def test_github_may_send_25_megabytes(inbox):
    probe, body = inbox(GitHub(SECRET)), json.dumps(PUSH).encode().ljust(25 * 1024 * 1024)
    assert (await probe.post(body + b" ", {})).status_code == 413
    assert (await probe.post(body, github(body, SECRET))).status_code == 200
    assert [message.body == body for message in probe.seen] == [True]


async def test_another_source_takes_a_few_lines(inbox):
    class Shop(Webhook):
        def verify(self, headers, body, secret):
            expected = hmac.digest(secret.encode(), body, "sha256")
            return hmac.compare_digest(expected, bytes.fromhex(headers["x-signature"]))

        def read(self, headers, body):
            return Message(headers["x-event-id"], body)

    probe, signed = inbox(Shop("s")), {"X-Signature": hmac.digest(b"s", b"hi", "sha256").hex()}
    assert (await probe.post(b"hi", {"X-Signature": "zz"})).status_code == 401
    assert "x-event-id" in (await probe.post(b"hi", signed)).json()["detail"]
    await probe.post(b"hi", {**signed, "X-Event-Id": "1"})
    assert probe.seen == [Message("1", b"hi")]


@pytest.mark.parametrize("secret", ["", " ", None, [], ["a", ""], b"bytes"])
def test_a_secret_that_anyone_could_guess_is_refused(secret):
    with pytest.raises(semel.InvalidInput, match="not empty"):
        GitHub(secret)


def test_a_standard_secret_that_is_not_base64_is_refused_at_the_start():
    with pytest.raises(semel.InvalidInput, match="base64"):
        StandardWebhooks("whsec_")
