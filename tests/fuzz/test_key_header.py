"""Every Idempotency-Key that the first release accepted names the same key today."""

import re
from urllib.parse import unquote_to_bytes

import pytest
from starlette.requests import Request

from semel import InvalidInput, key_header
from semel.core.limits import checked_name
from semel.web.api.keys import key_of
from semel.web.idempotency.requests import parse_key

STRING = rb'"((?:[^"\\]|\\["\\])*)"'
PIECES = [*b'" " " %" ; ;v=1 ;V= \\ \\" \\\\ a b , % %41 %C3%A9 %c3%a9 %zz'.split(), b" ", b"\t"]
PIECES.append("é".encode())


def in_api(value):
    return key_of(Request({"type": "http", "headers": [(b"idempotency-key", value)]}))


def in_middleware(value):
    return parse_key(value.decode("latin-1"))


def in_released_api(value):
    value = value.strip()
    if quoted := re.fullmatch(STRING, value):
        value = re.sub(rb"\\(.)", rb"\1", quoted[1])
    elif encoded := re.fullmatch(rb'%"([^"]*)"', value):
        value = unquote_to_bytes(encoded[1])
    elif value.startswith(b'"'):
        raise InvalidInput
    return checked_name(value.decode(), "it")


def in_released_middleware(value):
    value = value.strip(b" \t")
    if not value.decode("ascii").isprintable():
        raise InvalidInput
    if quoted := re.fullmatch(STRING + rb"(?:;.*)?", value):
        value = re.sub(rb"\\(.)", rb"\1", quoted[1])
    elif value.startswith(b'"'):
        raise InvalidInput
    return checked_name(value.decode(), "it")


def key_or_none(read, value):
    try:
        return read(value)
    except (InvalidInput, UnicodeDecodeError):
        return None


def test_keys_keep_the_meaning_that_the_release_gave_them(fuzz):
    quoted = 0
    for _ in fuzz.rounds(10_000):
        inside = b"".join(fuzz.choice(PIECES) for _ in range(fuzz.randint(0, 5)))
        fuzz.last = value = fuzz.choice([b"%s", b'"%s', b'"%s"', b'%%"%s"']) % inside
        assert key_or_none(in_middleware, value) == key_or_none(in_released_middleware, value)
        if (key := key_or_none(in_released_api, value)) is not None:
            assert in_api(value) == key
            quoted += value.startswith(b'"')
    assert quoted > 100


@pytest.mark.parametrize("value", [b"abc", b'"abc"', b'"abc";v=1', b'"abc";', b' "abc" '])
def test_the_api_and_the_middleware_read_a_string_alike(value):
    assert in_api(value) == in_middleware(value) == "abc"


def test_what_the_client_writes_is_read_back_by_this_server_and_by_the_released_one(fuzz):
    for _ in fuzz.rounds(1_000):
        key = fuzz.text(fuzz.choice(['a "\\%;', 'a "\\%;é\n\x7f😀']), 20)
        value = key_header.write(key).encode("ascii")
        assert in_api(value) == in_released_api(value) == key
