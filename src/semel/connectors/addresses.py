"""Checks the address and headers of a target, without quoting them: they may hold secrets."""

import re
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from semel.core.errors import InvalidInput

TELEGRAM = "https://api.telegram.org"
HTTP_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def http_url(url: str) -> SplitResult | None:
    """Its parts, if it names a host to speak HTTP to."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, AttributeError):
        return None
    return parts if sound else None


def checked_url(url: str, what: str, *, query: bool = False) -> SplitResult:
    if (parts := http_url(url)) is None:
        raise InvalidInput(f"{what} must be a URL such as https://example.com:8443/path")
    if parts.fragment or (parts.query and not query):
        raise InvalidInput(f"{what} must end with its path, with no ? or # part")
    return parts


def bot_api(token: str, base_url: str, what: str) -> tuple[str, str]:
    """The URL under which a Telegram bot's methods are, and the secret half of its token."""
    if not isinstance(token, str) or not re.fullmatch(r"[\w:-]+", token.strip(), re.ASCII):
        raise InvalidInput(f"{what}: the token must be one word, such as 123:ABC")
    checked_url(base_url, f"{what}: base_url")
    return f"{base_url.rstrip('/')}/bot{token.strip()}", token.strip().rpartition(":")[2]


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
