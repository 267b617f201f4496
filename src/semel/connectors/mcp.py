"""A tool on another MCP server. MCP has no idempotency key, and its errors prove little."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, cast
from urllib.parse import parse_qsl

import httpx2
import jsonschema  # type: ignore[import-untyped]
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, RequestParamsMeta, TextContent, Tool
from referencing import Registry
from referencing.exceptions import Unresolvable

from semel.connectors.addresses import checked_headers, checked_url, password_in, shown
from semel.connectors.call import Call, cause_of, credentials_in
from semel.connectors.response import (
    INCONCLUSIVE,
    RESPONSE_BYTES,
    Response,
    failure_of,
    retry_after,
    summary,
)
from semel.core.errors import InvalidInput
from semel.core.options import checks_options
from semel.kernel import context_state

if TYPE_CHECKING:
    from semel.kernel import Context

TOKEN_META = "semel/token"
LISTED_PAGES = 1_000
# Not 400 or 404: a server gives those for errors that a tool raised halfway, too.
_TURNED_AWAY = (401, 403, 413, 425, 429)


class Mcp:
    """Each call has a session of its own: to a URL, or to a process that it starts.

    `sort` sees every result first. It may raise `Retry`, `Refused` or `Unknown`, return True to
    take the result as a success, or return None to let the connector decide.
    `sort_response` sees the HTTP error that a call got in place of a result, and may raise those.
    """

    @checks_options("Mcp")
    def __init__(
        self,
        server: str | StdioServerParameters,
        *,
        headers: Mapping[str, str] | None = None,
        sort: Callable[[CallToolResult], Awaitable[bool | None] | bool | None] | None = None,
        sort_response: Callable[[Response], Awaitable[None] | None] | None = None,
    ) -> None:
        self._server = server
        self._headers = checked_headers(headers, "Mcp")
        self._secrets = credentials_in(self._headers)
        self._sort = sort
        self._sort_response = sort_response
        if isinstance(server, StdioServerParameters):
            if sort_response is not None:
                raise InvalidInput("Mcp: sort_response is for a server that is reached over HTTP")
            self._place = server.command
            self._secrets += credentials_in(server.env or {})
        else:
            url = checked_url(server, "Mcp: server", query=True)
            self._place = shown(url)
            self._secrets += [url.query, password_in(url)]
            self._secrets += credentials_in(dict(parse_qsl(url.query)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        """No session outlives its call."""

    async def call_tool(
        self,
        ctx: Context,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        effect: bool = True,
    ) -> CallToolResult:
        """`effect=False` declares a tool that only reads. So does any call made by a check."""
        effect = effect and context_state(ctx).attempt is not None
        call = Call(ctx, f"MCP tool {name} at {self._place}", effect, self._secrets)
        progress = _Progress()
        try:
            async with asyncio.timeout(call.seconds), self._session(progress) as client:
                await progress.run(client, name, arguments or {}, ctx.token if effect else None)
        except Exception as error:
            progress.error = progress.error or innermost(error)
        if progress.result is None:  # with a result, only closing the session failed
            if progress.called and (head := progress.head) is not None and head.status >= 300:
                if head.status == 409:
                    await call.keep_token()
                await call.is_accepted_by(self._sort_response, head)
            raise progress.failure(call)
        if await call.is_accepted_by(self._sort, progress.result) or not progress.result.is_error:
            return progress.result
        said = " ".join(
            part.text for part in progress.result.content if isinstance(part, TextContent)
        )
        raise call.unknown(f"it reported an error, perhaps halfway: {said}", transient=False)

    @contextlib.asynccontextmanager
    async def _session(self, progress: _Progress) -> AsyncIterator[Client]:
        async with contextlib.AsyncExitStack() as stack:
            server: Any = self._server
            if isinstance(server, str):
                http = httpx2.AsyncClient(
                    headers={**self._headers, "Accept-Encoding": "identity"},
                    timeout=None,
                    max_redirects=0,  # the SDK would send a redirected call again
                    limits=httpx2.Limits(max_keepalive_connections=0),
                    event_hooks={
                        "request": [progress.see_request],
                        "response": [progress.see_response],
                    },
                    trust_env=False,
                )
                await stack.enter_async_context(http)
                server = streamable_http_client(
                    server, http_client=http, max_sse_event_size=RESPONSE_BYTES
                )
            # A result that misses its schema still proves that the tool ran.
            yield await stack.enter_async_context(
                Client(server, validate_tool_results=False, cache=None)
            )


class _Progress:
    """How far one call got."""

    called = False
    result: CallToolResult | None = None
    error: BaseException | None = None
    _request: httpx2.Request | None = None  # the latest up to the call itself, and none after it
    head: Response | None = None
    _call_posted = False

    async def run(
        self, client: Client, name: str, arguments: Mapping[str, Any], token: str | None
    ) -> None:
        try:
            plain = _checked(await _find(client, name), arguments)
            meta = cast(RequestParamsMeta, {TOKEN_META: token}) if token else None
            self.called = True
            # The session's method sends once; the client's sends again after some answers.
            self.result = await client.session.call_tool(name, plain, meta=meta)
        except Exception as error:
            self.error = error

    async def see_request(self, request: httpx2.Request) -> None:
        if request.method == "POST" and not self._call_posted:
            self._request, self.head = request, None
            self._call_posted = json.loads(request.content).get("method") == "tools/call"

    async def see_response(self, response: httpx2.Response) -> None:
        if response.request is self._request:
            self.head = Response(response.status_code, response.headers, b"")
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise httpx2.DecodingError("the answer is compressed, which was not asked for")
        response.stream = _Bounded(cast(httpx2.AsyncByteStream, response.stream))

    def failure(self, call: Call) -> Exception:
        error, head = self.error, self.head
        cause = cause_of(error) if error else "the session ended"
        if head is not None:
            after = retry_after(head)
            if head.status in INCONCLUSIVE:
                if self.called:
                    return call.unknown(summary(head), after=after)
                return call.retry(f"not called: {summary(head)}", after)
            if head.status in _TURNED_AWAY or (400 <= head.status < 500 and not self.called):
                return failure_of(call, head, after, keyed=False)
        if not self.called and isinstance(error, InvalidInput):
            return call.refused(f"not called: {cause}")
        unreached = isinstance(error, httpx2.ConnectError) and error.request is self._request
        if unreached or not self.called:
            return call.retry(f"not called: {cause}")
        return call.unknown(f"no result: {cause}")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > RESPONSE_BYTES:
                raise httpx2.ReadError(f"the answer is over the limit of {RESPONSE_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _find(client: Client, name: str) -> Tool:
    """Asked first, because a wrong name or wrong arguments get the same answer as a crash."""
    cursor = None
    for _ in range(LISTED_PAGES):
        page = await client.list_tools(cursor=cursor)
        if tool := next((tool for tool in page.tools if tool.name == name), None):
            return tool
        if not (cursor := page.next_cursor):
            break
    raise InvalidInput("the server lists no such tool")


def _checked(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = json.loads(json.dumps(dict(arguments), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"the arguments are not JSON: {error}") from None
    try:
        # With an empty registry, a `$ref` is never fetched.
        jsonschema.validate(plain, tool.input_schema, registry=Registry())
    except jsonschema.ValidationError as error:
        raise InvalidInput(f"arguments{error.json_path[1:]}: {error.message}") from None
    except (jsonschema.SchemaError, Unresolvable):
        pass  # the server is left to judge by its own schema
    return plain


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
