"""The Idempotency-Key of a command. Any key that a Python call takes can be spelled in it."""

import re
from urllib.parse import unquote_to_bytes

from starlette.requests import Request

from semel.core.errors import InvalidInput
from semel.core.limits import checked_name

# RFC 9651's String and Display String.
_QUOTED = re.compile(rb'"((?:[^"\\]|\\["\\])*)"')
_PERCENT_ENCODED = re.compile(rb'%"([^"]*)"')


def key_of(request: Request) -> str:
    given = [value.strip() for name, value in request.headers.raw if name == b"idempotency-key"]
    if len(given) != 1:
        raise InvalidInput(
            "send one Idempotency-Key header that names this unit of work, "
            "and the same one with every repeat"
        )
    key = given[0]
    if quoted := _QUOTED.fullmatch(key):
        key = re.sub(rb"\\(.)", rb"\1", quoted[1])
    elif encoded := _PERCENT_ENCODED.fullmatch(key):
        key = unquote_to_bytes(encoded[1])
    elif key.startswith(b'"'):
        raise InvalidInput("Idempotency-Key begins with a quote, but is not a quoted string")
    try:
        return checked_name(key.decode(), "Idempotency-Key")
    except UnicodeDecodeError:
        raise InvalidInput("Idempotency-Key is not UTF-8") from None
