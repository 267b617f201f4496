import base64
import hashlib
import json
import time

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import semel
from semel.core.decisions import Signature
from semel.inbox import signing, standby
from semel.inbox.sending import PATH

MARKER = {
    "platform": "billing",
    "dedupeKey": "m1",
    "topic": None,
    "action": "inbox:billing",
    "replyKey": None,
    "state": "succeeded",
    "epoch": 0,
}


def batch(machine, **changes):
    whole = {"to": machine.key, "app": "shop", "epoch": 0, "markers": [MARKER], **changes}
    return json.dumps(whole).encode()


def signed(body, private_key, key_id, age=0):
    """Written out from RFC 9421, so that the library is not checked against itself."""
    key = Ed25519PrivateKey.from_private_bytes(base64.urlsafe_b64decode(private_key[8:] + "="))
    digest = f"sha-256=:{base64.b64encode(hashlib.sha256(body).digest()).decode()}:"
    created = int(time.time()) - age
    params = f'("@method" "content-digest");created={created};keyid="{key_id}";tag="semel-marker"'
    base = f'"@method": POST\n"content-digest": {digest}\n"@signature-params": {params}'
    signature = base64.b64encode(key.sign(base.encode())).decode()
    return {
        "Content-Digest": digest,
        "Signature-Input": f"s={params}",
        "Signature": f"s=:{signature}:",
    }


async def post(machine, body, headers):
    return await machine.client.post(PATH, content=body, headers=headers)


async def test_unsigned_forged_stale_misaddressed_or_revoked_is_401(pair):
    a, b = pair
    private, body, (strangers, stranger) = await a.private_key(), batch(b), signing.new_keys()
    good = signed(body, private, a.key)
    refused = [
        (body, {}),
        (body, dict.fromkeys(good, b"\xe9(")),
        (body, {**good, "Content-Digest": "sha-256=:AA==:"}),
        (body, signed(body, strangers, stranger)),
        (body, signed(body, strangers, a.key)),
        (batch(b, epoch=9), good),
        (body, signed(body, private, a.key, age=320)),
        (body, signed(body, private, a.key, age=-600)),
        (batch(a), signed(batch(a), private, a.key)),
    ]
    assert [(await post(b, *each)).status_code for each in refused] == [401] * len(refused)
    await standby.revoke(b.engine, "a", Signature("test"))
    assert (await post(b, body, good)).status_code == 401
    assert await b.app.list() == []
    await b.trust(a)
    assert (await post(b, body, good)).json() == {"settled": 1, "known": 0, "conflicts": 0}
    assert (await post(b, body, good)).json() == {"settled": 0, "known": 1, "conflicts": 0}


async def test_malformed_is_400_and_changes_nothing(pair):
    a, b = pair
    private = await a.private_key()
    wrong = [
        {"dedupeKey": ""},
        {"dedupeKey": "a\0"},
        {"dedupeKey": "x" * 256},
        {"state": "running"},
        {"action": "say"},
        {"replyKey": "r", "state": "failed"},
    ]
    bodies = [b"", b"[]", b"\xff", b"[" * 10_000, batch(b, epoch=2**40), batch(b, app="other")]
    bodies += [batch(b, epoch=1, markers=[MARKER, {**MARKER, **change}]) for change in wrong]
    bodies.append(batch(b, markers=[MARKER] * 501))
    answers = [await post(b, body, signed(body, private, a.key)) for body in bodies]
    assert [answer.status_code for answer in answers] == [400] * len(bodies)
    assert (await post(b, bytes(4 * 1024 * 1024 + 1), {})).status_code == 413
    assert await b.app.list() == []
    assert (await standby.backlog(b.engine)).peer_group.highest_epoch == 0


async def test_a_repeated_batch_does_not_reopen_a_conflict_that_was_acknowledged(pair):
    a, b = pair
    await b.say.once("r").run("hello")
    body = batch(b, markers=[{**MARKER, "action": "say", "replyKey": "r"}] * 2)
    headers = signed(body, await a.private_key(), a.key)
    assert (await post(b, body, headers)).json() == {"settled": 0, "known": 1, "conflicts": 1}
    await b.app.resolve((await b.app.get("say", "r")).id, semel.Happened())
    await post(b, body, headers)
    assert not (await b.app.get("say", "r")).conflict
