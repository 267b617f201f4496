"""Guards the console's cookie against other sites, for whose requests a browser sends it too."""

from __future__ import annotations

import contextlib
import hmac
import ipaddress
import re
from collections.abc import Iterable

from starlette.exceptions import HTTPException
from starlette.requests import Request

from semel.access import logins
from semel.access.tokens import Holder, digest_of
from semel.core.errors import InvalidInput
from semel.operations import ledgers
from semel.runtime.engine import Engine

CSRF_HEADER = "x-csrf-token"

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


def checked_hosts(names: Iterable[str]) -> frozenset[str]:
    hosts = frozenset(name.lower() for name in ([names] if isinstance(names, str) else names))
    for host in hosts:
        if not _NAME.fullmatch(host):
            raise InvalidInput(
                f"the console's host {host!r:.80} must be a bare name, such as ops.example.com"
            )
    return hosts


def _name_in(authority: str) -> str:
    return re.sub(r":[0-9]+$", "", authority.lower()).removeprefix("[").removesuffix("]")


def require_known_host(request: Request) -> None:
    """Stops DNS rebinding, in which another site points its own name at this address."""
    name = _name_in(request.headers.get("host", ""))
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name)
        return
    if name not in request.app.state.console_hosts and name.rpartition(".")[2] != "localhost":
        raise HTTPException(
            403,
            f"the console does not answer at {name!r:.80}. If that name is yours, give it to "
            "`semel serve --console-host` or to `create_api(console_hosts=)`",
        )


def require_own_origin(request: Request) -> None:
    require_known_host(request)
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:  # set by the browser, and right even where a proxy rewrites `Host`
        is_ours = site == "same-origin"
    else:
        is_ours = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise HTTPException(403, "the request came from another site's page")


def cookie_name(engine: Engine) -> str:
    """One name for each app and ledger, as browsers share cookies among a host's ports."""
    return f"semel_{digest_of(ledgers.unique_id(engine) + engine.registry.name)[:12]}"


def cookie_of(request: Request, engine: Engine) -> str:
    return request.cookies.get(cookie_name(engine), "")


def csrf_token(cookie: str) -> str:
    return digest_of(f"csrf:{cookie}")


async def acting_holder(request: Request, engine: Engine) -> Holder:
    """Who is logged in, for a request that one of the console's own pages made."""
    require_own_origin(request)
    cookie = cookie_of(request, engine)
    if (holder := await logins.holder_of(engine, cookie)) is None:
        raise HTTPException(401, "you are no longer logged in; reload the page")
    given = request.headers.get(CSRF_HEADER, "")
    if not hmac.compare_digest(given.encode(), csrf_token(cookie).encode()):
        raise HTTPException(403, "this page belongs to another login; reload it")
    return holder
