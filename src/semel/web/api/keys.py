"""The Idempotency-Key of a command. Any key that a Python call takes can be spelled in it."""

from starlette.requests import Request

from semel import key_header
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name


def key_of(request: Request) -> str:
    given = [value.strip() for name, value in request.headers.raw if name == b"idempotency-key"]
    if len(given) != 1:
        raise InvalidInput(
            "send one Idempotency-Key header that names this unit of work, "
            "and the same one with every repeat"
        )
    return checked_name(key_header.read(given[0], display_strings=True), "Idempotency-Key")
