"""An HTTP target's answer, and what its status says about the request."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from typing import Any

from semel.connectors.call import Call
from semel.core.signals import Unsettled

RESPONSE_BYTES = 16 * 1024 * 1024
_EXPLAINING = (
    "reason", "message", "detail", "error", "errors",
    "description", "error_description", "msg", "title",
)  # fmt: skip
_EXPLANATION_DEPTH = 4
_EXPLAINED_ITEMS = 10
_SEARCHED_BYTES = 4_096
_NOT_NOW = (425, 429)
# Gateways send these after passing a whole request on, and servers after acting on one.
INCONCLUSIVE = (408, 503)
# Servers answer with either while a request with the same key is under way.
MAY_HOLD_THE_TOKEN = (409, 425)
# How the IETF's draft, Stripe and others say in a 409 that the key is still being processed.
# Any other 409 refuses the request.
_IN_FLIGHT = re.compile(
    r"outstanding|in[-_ ]?(progress|flight)|still[-_ ]running|key[-_ ]in[-_ ]use"
    r"|(being|still|currently) (processed|processing|handled)",
    re.IGNORECASE,
)
_ABOUT_A_REQUEST = re.compile("request|idempoten", re.IGNORECASE)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            # Not a ValueError: `refuse_on` may list that, but the request has probably acted.
            raise Unsettled(f"The target answered {self.status}, but not with JSON.") from None


def summary(response: Response) -> str:
    """The status, with the target's own explanation."""
    try:
        explanation = ": ".join(dict.fromkeys(_explanations(response.json(), 0))) or response.text
    except Unsettled:
        explanation = response.text
    status = f"{response.status} {responses.get(response.status, '')}".strip()
    return f"{status}: {explanation}" if explanation.strip() else status


def _explanations(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str) and value:
        yield value
    elif isinstance(value, dict | list) and depth < _EXPLANATION_DEPTH:
        inner = value if isinstance(value, list) else [value.get(n) for n in _EXPLAINING]
        for item in inner[:_EXPLAINED_ITEMS]:
            yield from _explanations(item, depth + 1)


def retry_after(response: Response) -> float | None:
    value = response.headers.get("Retry-After", "").strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return float(value)
    if (moment := _moment(value)) is None:
        return None
    # By the target's own clock, if it tells it.
    return moment - (_moment(response.headers.get("Date", "")) or time.time())


def _moment(text: str) -> float | None:
    try:
        return float(mktime_tz(parts)) if (parts := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None


def _says_in_flight(response: Response) -> bool:
    words = response.body[:_SEARCHED_BYTES].decode(errors="replace")
    return bool(_IN_FLIGHT.search(words) and _ABOUT_A_REQUEST.search(words))


def failure_of(call: Call, response: Response, after: float | None, *, keyed: bool) -> Exception:
    """What to raise for a status that is no success. `keyed` says that the token was sent."""
    status, why = response.status, summary(response)
    if status in _NOT_NOW:
        return call.retry(why, after)
    if status in INCONCLUSIVE:
        return call.unknown(why, after=after)
    if status == 409 and keyed:
        if call.token_may_have_arrived or after is not None or _says_in_flight(response):
            return call.in_flight(why, after)
    if 400 <= status < 500:
        return call.refused(why, status)
    if 300 <= status < 400:  # 303 is how many servers say "done"
        where = response.headers.get("Location", "").partition("?")[0]
        return call.unknown(f"{why} (to {where}, not followed)" if where else why, transient=False)
    return call.unknown(why)
