"""Checks the address and headers of a target, without quoting them: they may hold secrets."""

import re
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from semel.core.errors import InvalidInput

HTTP_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def checked_url(url: str, what: str, *, query: bool = False) -> SplitResult:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, AttributeError):
        sound = False
    if not sound:
        raise InvalidInput(f"{what} must be a URL such as https://example.com:8443/path")
    if parts.fragment or (parts.query and not query):
        raise InvalidInput(f"{what} must end with its path, with no ? or # part")
    return parts


def shown(url: SplitResult) -> str:
    """Host and path, without credentials or query."""
    return url.netloc.rpartition("@")[2] + url.path


def password_in(url: SplitResult) -> str:
    """With no password, the user's name is the secret, as in https://KEY:@example.com."""
    return unquote(url.password or url.username or "")


def checked_headers(headers: Mapping[str, str] | None, what: str) -> dict[str, str]:
    for name, value in (headers or {}).items():
        if not isinstance(name, str) or not HTTP_TOKEN.fullmatch(name):
            raise InvalidInput(f"{what}: a header's name must be one word, such as X-Api-Key")
        if not isinstance(value, str) or _CONTROL.search(value):
            raise InvalidInput(f"{what}: the header {name} must be one line of text")
    return dict(headers or {})
