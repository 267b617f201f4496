"""An HTTP target."""

from __future__ import annotations

import ssl
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack
from urllib.parse import parse_qsl, urlsplit

from multidict import CIMultiDict

from semel.connectors.addresses import HTTP_TOKEN, checked_headers, checked_url, password_in, shown
from semel.connectors.call import Call, credentials_in
from semel.connectors.response import (
    INCONCLUSIVE,
    MAY_HOLD_THE_TOKEN,
    RESPONSE_BYTES,
    Response,
    failure_of,
    retry_after,
)
from semel.connectors.wire import Wire
from semel.core.errors import InvalidInput
from semel.core.limits import checked_count
from semel.core.options import checks_options
from semel.kernel import context_state
from semel.key_header import write as write_key

if TYPE_CHECKING:
    from semel.kernel import Context

Sort = Callable[[Response], Awaitable[bool | None] | bool | None]
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_LARGEST_LIMIT_BYTES = 1024**3


class RequestOptions(TypedDict, total=False):
    json: Any
    data: bytes | str | Mapping[str, Any]
    params: Mapping[str, str | int | float]
    headers: Mapping[str, str]
    effect: bool
    accept: Collection[int]
    sort: Sort


def _check(options: RequestOptions) -> None:
    known = RequestOptions.__optional_keys__
    if unknown := sorted(options.keys() - known):
        raise InvalidInput(f"{unknown[0]} is not one of {', '.join(sorted(known))}")
    accept = options.get("accept", ())
    if not isinstance(accept, Collection) or not all(isinstance(each, int) for each in accept):
        raise InvalidInput("accept must be a list of statuses, such as [404]")


class Http:
    """Sends each request exactly once, with `ctx.token`, and follows no redirect.

    `sort` sees every response first. It may raise `Retry`, `Refused` or `Unknown`, return True to
    take the response as a success, or return None to let the status code decide.
    """

    @checks_options("Http")
    def __init__(
        self,
        base_url: str,
        *,
        headers: Mapping[str, str] | None = None,
        key_header: str | None = "Idempotency-Key",
        quote_key: bool = False,
        sort: Sort | None = None,
        tls: ssl.SSLContext | bool | None = None,
        max_response_bytes: int = RESPONSE_BYTES,
    ) -> None:
        self._password = password_in(checked_url(base_url, "Http: base_url"))
        self._base_url = base_url
        self._headers = checked_headers(headers, "Http")
        if key_header is not None:
            checked_headers({key_header: ""}, "Http: key_header")
        if tls is False and base_url.lower().startswith("https:"):
            raise InvalidInput("Http: tls=False turns no check off; give an ssl.SSLContext")
        if quote_key and key_header is None:
            raise InvalidInput("Http: quote_key needs a key_header")
        self._key_header = key_header
        self._quote_key = quote_key
        self._sort = sort
        checked_count(max_response_bytes, "Http: max_response_bytes", _LARGEST_LIMIT_BYTES)
        self._wire = Wire(None if isinstance(tls, bool) else tls, max_response_bytes)

    async def __aenter__(self) -> Self:
        self._wire.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._wire.close()

    async def request(
        self, ctx: Context, method: str, path: str = "", **options: Unpack[RequestOptions]
    ) -> Response:
        """The response, if it is a success. Anything else is raised as evidence."""
        try:
            _check(options)
            url, headers = self._url(method, path), self._headers_for(options)
        except InvalidInput as error:
            raise Call(ctx, "Http", False).refused(f"not sent: {error}") from None
        method = method.upper()
        # A check only asks, so its request counts as a read whatever the method.
        asks = method in _SAFE_METHODS or context_state(ctx).attempt is None
        query = dict(parse_qsl(urlsplit(url).query))
        secrets = [self._password, *credentials_in(headers), *credentials_in(query)]
        if isinstance(params := options.get("params"), Mapping):
            secrets += credentials_in(params)
        target = f"{method} {shown(urlsplit(url))}"
        call = Call(ctx, target, options.get("effect", None if asks else True), secrets)
        # A read carries no token, or the target would take the real effect for a repeat of it.
        if keyed := self._key_header is not None and not call.is_read:
            token = write_key(ctx.token) if self._quote_key else ctx.token
            headers.setdefault(str(self._key_header), token)
        parts = {name: options.get(name) for name in ("json", "data", "params")}
        response = await self._wire.exchange(call, method, url, headers=headers, **parts)
        # This holds even if `sort` decides otherwise, or the token was sent in the body.
        if response.status in MAY_HOLD_THE_TOKEN:
            await call.keep_token()
        if response.status in options.get("accept", ()):
            if 400 <= response.status < 500 and response.status not in (409, *INCONCLUSIVE):
                call.rule_out()
            return response
        accepted = await call.is_accepted_by(options.get("sort", self._sort), response)
        if accepted or 200 <= response.status < 300:
            return response
        raise failure_of(call, response, retry_after(response), keyed=keyed)

    def _url(self, method: str, path: str) -> str:
        if not isinstance(method, str) or not HTTP_TOKEN.fullmatch(method):
            raise InvalidInput("the method must be one word, such as POST")
        if not isinstance(path, str) or path.startswith(("http://", "https://")):
            raise InvalidInput("the path must be text, and is added to base_url")
        return f"{self._base_url.rstrip('/')}/{path.lstrip('/')}" if path else self._base_url

    def _headers_for(self, options: RequestOptions) -> CIMultiDict[str]:
        headers = CIMultiDict(self._headers)
        headers.update(checked_headers(options.get("headers"), "headers"))
        return headers

    async def get(
        self, ctx: Context, path: str = "", **options: Unpack[RequestOptions]
    ) -> Response:
        return await self.request(ctx, "GET", path, **options)

    async def post(
        self, ctx: Context, path: str = "", **options: Unpack[RequestOptions]
    ) -> Response:
        return await self.request(ctx, "POST", path, **options)

    async def put(
        self, ctx: Context, path: str = "", **options: Unpack[RequestOptions]
    ) -> Response:
        return await self.request(ctx, "PUT", path, **options)

    async def patch(
        self, ctx: Context, path: str = "", **options: Unpack[RequestOptions]
    ) -> Response:
        return await self.request(ctx, "PATCH", path, **options)

    async def delete(
        self, ctx: Context, path: str = "", **options: Unpack[RequestOptions]
    ) -> Response:
        return await self.request(ctx, "DELETE", path, **options)
