"""Reads and writes the value of an `Idempotency-Key` header.

The draft standard makes it a structured field (RFC 9651): a String such as `"abc"`, which holds
only ASCII. A Display String such as `%"caf%c3%a9"` holds any text. Most clients send the key bare.

Reading is more lenient than the RFC: raw UTF-8, upper-case hex and faulty parameters all pass.
Ledgers hold keys that were sent so, and a repeat must find its key.
"""

from __future__ import annotations

import re
from urllib.parse import quote_from_bytes, unquote_to_bytes

import http_sf

from semel.core.errors import InvalidInput

# The first quote that is not escaped and that a semicolon follows.
_START_OF_PARAMETERS = re.compile(rb'(?<!\\)(?:\\\\)*"(?=;)')
_PRINTABLE_BUT_PERCENT = bytes(range(32, 127)).replace(b"%", b"")


def read(value: bytes, *, display_strings: bool) -> str:
    """The key. Without `display_strings`, a value such as `%"abc"` is a bare key like any other."""
    try:
        if value.startswith(b'"'):
            value = _string(value)
        elif display_strings and value[:2] == b'%"' and value.find(b'"', 2) == len(value) - 1:
            value = unquote_to_bytes(value[2:-1])
        return value.decode()
    except UnicodeDecodeError:
        raise InvalidInput("Idempotency-Key is not UTF-8") from None
    except http_sf.StructuredFieldError:
        raise InvalidInput(
            'A quoted Idempotency-Key must be one string, with only \\" and \\\\ as escapes.'
        ) from None


def _string(value: bytes) -> bytes:
    if parameters := _START_OF_PARAMETERS.search(value, 1):  # they mean nothing here
        value = value[: parameters.end()]
    # Percent-encoding carries the bytes that a String may not hold through the parser.
    strict = quote_from_bytes(value, safe=_PRINTABLE_BUT_PERCENT).encode()
    item = http_sf.parse(strict, tltype="item")
    assert isinstance(item, tuple)
    return unquote_to_bytes(str(item[0]))


def write(key: str) -> str:
    """A String where that can hold the key, and otherwise a Display String."""
    is_plain = key.isascii() and key.isprintable()
    return http_sf.ser(key if is_plain else http_sf.DisplayString(key))
