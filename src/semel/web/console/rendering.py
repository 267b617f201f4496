"""Turns a page's facts into HTML, and serves the few files that pages load."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from semel.access.tokens import Holder
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.operations import actions
from semel.operations.attention import Summary
from semel.operations.counters import Counters
from semel.runtime.engine import Engine
from semel.version import VERSION
from semel.web.console import buttons, wording

_HERE = Path(__file__).parent
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class Visit:
    """One request for a page, by somebody who is logged in."""

    request: Request
    engine: Engine
    holder: Holder
    counters: Counters
    summary: Summary  # of what waits for a person

    @property
    def now(self) -> float:
        """By the ledger's clock."""
        return self.summary.now

    @property
    def app(self) -> str:
        return self.engine.registry.name

    @property
    def zone(self) -> tzinfo:
        return _zone_of(self.request)

    def require_operator(self) -> None:
        if not self.holder.may_act_as("operator"):
            raise HTTPException(403, self.holder.lacks("operator"))

    def pause_of(self, stored_action: str) -> actions.Pause | None:
        return actions.pause_of(self.engine, self.app, stored_action)

    def shown_name(self, stored_action: str) -> str:
        return actions.shown_name(self.engine, self.app, stored_action)

    def asked(self, name: str) -> str | None:
        """A parameter of the query. A form sends the fields that were left empty too."""
        value = self.request.query_params.get(name, "")
        return checked_name(value, name) if value else None

    def asked_number(self, name: str) -> int | None:
        value = self.asked(name)
        if value is not None and not (value.isascii() and value.isdecimal() and len(value) < 19):
            raise InvalidInput(f"{name} must be a whole number, not {value!r:.80}")
        return None if value is None else int(value)


class Page(NamedTuple):
    template: str
    title: str
    facts: dict[str, Any]
    live: bool = True


Builder = Callable[[Visit], Awaitable[Page | Response]]


def root_of(request: Request) -> str:
    return quote(request.scope.get("root_path", ""))


@jinja2.pass_context
def _url(context: jinja2.runtime.Context, /, *parts: str, **query: object) -> str:
    path = "/".join(quote(part, safe="") for part in parts)
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{context['root']}/console/{path}{'?' if given else ''}{given}"


def _zone_of(request: Request) -> tzinfo:
    return wording.zone(request.cookies.get("semel_zone", ""))


@jinja2.pass_context
def _local(context: jinja2.runtime.Context, when: wording.When, form: str) -> str:
    """In the reader's zone, and in the `form` of `strftime`."""
    return wording.instant(when).astimezone(context["zone"]).strftime(form)


@jinja2.pass_context
def _stamp(context: jinja2.runtime.Context, when: wording.When) -> str:
    return wording.stamp(when, context["zone"])


@cache
def _assets() -> dict[str, bytes]:
    files = sorted((_HERE / "static").iterdir())
    return {file.name: file.read_bytes() for file in files if file.suffix in _MEDIA_TYPES}


@cache
def _edition() -> str:
    """A hash of the assets. It is in their paths, so a browser may cache them for ever."""
    return hashlib.sha256(b"".join(_assets().values())).hexdigest()[:12]


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = "instant span duration relative number short_number percent"
    names += " label clip as_json as_text leaves"
    environment.filters.update({name: getattr(wording, name) for name in names.split()})
    environment.filters.update(stamp=_stamp, local=_local, utc=wording.stamp)
    environment.globals.update(url=_url, edition=_edition(), version=VERSION, buttons=buttons)
    return environment


def render(request: Request, page: Page, status: int = 200, **shared: Any) -> Response:
    facts = {
        "root": root_of(request),
        "zone": _zone_of(request),
        "page": page,
        **shared,
        **page.facts,
    }
    text = _templates().get_template(page.template).render(facts)
    return HTMLResponse(text.encode(errors="backslashreplace"), status, HEADERS)


def fragment(visit: Visit, template: str, macro: str, *args: Any) -> str:
    """The HTML of one macro."""
    shared = {"root": root_of(visit.request), "zone": visit.zone, "visit": visit, "now": visit.now}
    return str(
        getattr(_templates().get_template(template).make_module(shared), macro)(*args)
    ).strip()


async def asset(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _assets():
        raise HTTPException(404, "there is no such file")
    is_current = request.path_params["edition"] == _edition()
    caching = {"Cache-Control": "max-age=31536000, immutable"} if is_current else {}
    return Response(_assets()[name], 200, HEADERS | caching, _MEDIA_TYPES[Path(name).suffix])
