"""Ledgers keep keys, fingerprints and responses, so a later release must write them alike."""

from semel.web.idempotency.requests import identify
from semel.web.idempotency.responses import Response, stored


def test_the_key_and_the_fingerprint():
    line = "POST", "/caf\xe9", b"a=1"
    keyed = identify("k", None, line, {"authorization": "Bearer t"}, b"{}").keyed
    assert keyed.key == "k@d0f817d010e1c66e24a957636719f5e7"
    assert keyed.args.text == (
        r'{"method":"POST","path":"/caf\u00e9","fingerprint":"3853bf01cfb7939ce9809ae25f762a0b"}'
    )


def test_the_response():
    headers = [("Link", '"caf\xe9"\t\\'), ("Set-Cookie", "s=1"), ("X-Request-Id", "one")]
    assert stored(Response(201, headers, b"\x00\xff")).text == (
        r'{"wire":[201,[["Link","\"caf\u00e9\"\t\\"],["X-Request-Id",""]],"AP8="]}'
    )
    assert stored(Response(204, [], b"")).text == '{"wire":[204,[],""]}'
