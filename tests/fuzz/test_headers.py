import base64
import contextlib
import hmac
import json
import string
import time
from urllib.parse import quote

import pytest
from starlette.requests import Request

from semel import InvalidInput
from semel.connectors.response import Response, retry_after
from semel.core.limits import checked_name
from semel.inbox import GitHub, Slack, StandardWebhooks, Stripe, TelegramWebhook, signing
from semel.inbox.intake import Unverified, _verified
from semel.inbox.message import as_arguments
from semel.inbox.source import Handshake
from semel.web.api.keys import key_of
from semel.web.api.wire import LONGEST_WAIT_SECONDS, preferred_wait
from semel.web.idempotency.options import declared_length
from semel.web.idempotency.requests import identify, parse_key

ASCII = string.ascii_letters[:6] + string.punctuation + " 01"


def request_with(name, value):
    return Request({"type": "http", "headers": [(name.encode(), value.encode("latin-1"))]})


def key_in_api(value):
    return key_of(request_with("idempotency-key", value))


def quoted(key):
    return '"' + key.replace("\\", "\\\\").replace('"', '\\"') + '"'


def test_every_key_survives_its_spelling_in_a_header(fuzz):
    for _ in fuzz.rounds(1_000):
        key = fuzz.text(ASCII, 255)
        assert parse_key(quoted(key)) == key_in_api(quoted(key)) == key
        key = fuzz.text(ASCII + "é\n\t\u2028ключ😀", 255)
        assert key_in_api(f'%"{quote(key)}"') == key


@pytest.mark.parametrize("read", [parse_key, key_in_api])
def test_a_damaged_key_is_refused_or_can_be_stored(fuzz, read):
    for _ in fuzz.rounds(3_000):
        key = fuzz.text(ASCII, 30)
        value = fuzz.damaged_header(fuzz.choice([key, quoted(key), f'%"{quote(key)}"']))
        try:
            found = read(value)
        except InvalidInput as error:
            assert "Idempotency-Key" in str(error)
        else:
            assert checked_name(found, "it") == found


def test_any_headers_give_the_middleware_one_storable_identity(fuzz):
    usual = {
        "content-type": 'multipart/form-data; boundary="b0"',
        "cookie": "session=abc; theme=dark",
        "authorization": "Bearer abc",
    }
    for _ in fuzz.rounds(1_500):
        names = fuzz.sample(list(usual), fuzz.randint(1, 3))
        fuzz.last = headers = {name: fuzz.damaged_header(usual[name]) for name in names}
        found = identify(fuzz.choice(["k", "k" * 255]), None, ("POST", "/", b""), headers, b"--b0")
        key, args = found.keyed
        assert checked_name(key, "it") and json.loads(args.text)["fingerprint"]


def test_a_damaged_number_in_a_header_is_ignored_or_in_range(fuzz):
    for _ in fuzz.rounds(3_000):
        value = fuzz.damaged_header('respond-async, wait="10.5"; x, handling=lenient')
        assert 0 <= (preferred_wait(request_with("prefer", value)) or 0) <= LONGEST_WAIT_SECONDS
        assert (declared_length({"content-length": fuzz.damaged_header("1024")}) or 0) >= 0


def test_a_damaged_retry_after_is_ignored_or_a_number(fuzz):
    forms = [
        *("120", "1.5", "Sun, 06 Nov 2039 08:49:37 GMT"),
        *("Sunday, 06-Nov-39 08:49:37 +0100", "Sun Nov  6 08:49:37 2039"),
    ]
    for _ in fuzz.rounds(4_000):
        headers = {"Retry-After": fuzz.choice(forms), "Date": fuzz.choice(forms)}
        name = fuzz.choice(list(headers))
        headers[name] = fuzz.damaged_text(headers[name])
        fuzz.last = headers
        after = retry_after(Response(429, headers, b""))
        assert after is None or float(after) == float(after)  # neither NaN nor too large for one


SECRET = "whsec_" + base64.b64encode(b"a secret of the tests").decode()
EVENT = {
    "id": "evt_1",
    "type": "event_callback",
    "event_id": "Ev1",
    "update_id": 7,
    "event": {"type": "message", "channel": "C1"},
    "data": {"object": {"id": "ch_1"}},
}


def signed(provider, body):
    now = str(int(time.time()))

    def mac(prefix, key=SECRET.encode()):  # noqa: B008
        return hmac.digest(key, prefix.encode() + body, "sha256")

    standard = base64.b64encode(mac(f"m1.{now}.", b"a secret of the tests")).decode()
    return {
        GitHub: {"x-hub-signature-256": f"sha256={mac('').hex()}", "x-github-delivery": "d1"},
        Stripe: {"stripe-signature": f"t={now},v1={mac(f'{now}.').hex()},v0=00"},
        Slack: {
            "x-slack-request-timestamp": now,
            "x-slack-signature": f"v0={mac(f'v0:{now}:').hex()}",
        },
        StandardWebhooks: {
            "webhook-id": "m1",
            "webhook-timestamp": now,
            "webhook-signature": f"v1,AAAA v1,{standard}",
        },
        TelegramWebhook: {"x-telegram-bot-api-secret-token": SECRET},
    }[provider]


PROVIDERS = [GitHub, Stripe, Slack, StandardWebhooks, TelegramWebhook]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_no_damage_to_a_signature_makes_it_fit_another_body(fuzz, provider):
    source, body = provider(SECRET), json.dumps(EVENT).encode()
    assert _verified(source, signed(provider, body), body).body == body
    for _ in fuzz.rounds(800):
        headers = signed(provider, body)
        name = fuzz.choice(list(headers))
        headers[name] = fuzz.damaged_header(headers[name])
        with contextlib.suppress(Unverified):
            assert _verified(source, headers, body).body == body
        if SECRET not in headers.values():  # Telegram's covers no body
            with pytest.raises(Unverified):
                _verified(source, headers, body + b" ")


def test_a_damaged_challenge_is_refused_or_answered_in_a_header(fuzz):
    source = StandardWebhooks(SECRET)
    for _ in fuzz.rounds(500):
        headers = {"webhook-challenge": fuzz.damaged_header("c2hhbGxlbmdl")}
        with contextlib.suppress(Unverified, InvalidInput):
            for value in _verified(source, headers, b"").headers.values():
                assert value.isascii() and value.isprintable()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_signed_body_of_any_shape_is_refused_or_can_be_stored(fuzz, provider):
    source = provider(SECRET)
    for _ in fuzz.rounds(500):
        body = json.dumps(fuzz.reshaped(EVENT)).encode()
        body = fuzz.damaged(body) if fuzz.random() < 0.3 else body
        with contextlib.suppress(InvalidInput):
            found = _verified(source, signed(provider, body), body)
            if not isinstance(found, Handshake):
                assert as_arguments(found, "apart", None).text.encode()


def test_no_damage_to_a_peers_signature_makes_it_fit_another_body(fuzz):
    private, public = signing.new_keys()
    for number in fuzz.rounds(300):
        if number % 100 == 0:  # a signature ages
            whole = signing.signed_headers(b"{}", private, public)
            whole = {name.lower(): value for name, value in whole.items()}
            assert signing.signer_of(whole, b"{}", [public]) == public
        name = fuzz.choice(["signature", "signature-input", "signature-input", "content-digest"])
        headers = whole | {name: fuzz.damaged_header(whole[name])}
        with contextlib.suppress(Unverified):
            assert signing.signer_of(headers, b"{}", [public]) == public
        with pytest.raises(Unverified):
            signing.signer_of(headers, b"[]", [public])
