"""One call of a tool, from the gateway's client to the server that has the tool."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, cast

import httpx2
from mcp import ClientSession, MCPError, types
from mcp.types import CallToolResult, TextContent

from semel.agents import telling
from semel.agents.calling import context
from semel.agents.conversations import Windows
from semel.agents.guard import caller_of
from semel.agents.model import Answer, Call, Declined, as_text, checked_conversation
from semel.app import App
from semel.connectors.mcp import TOKEN_META
from semel.core.command import shown_result
from semel.core.errors import Error, Unavailable
from semel.core.signals import Refused, Unknown
from semel.mcp.gateway.offering import Offer
from semel.mcp.gateway.settings import Settings
from semel.mcp.tools import Context
from semel.runtime.engine import Engine


class Calls:
    def __init__(self, app: App, engine: Engine, settings: Settings) -> None:
        self._settings, tools = settings, settings.tools
        approval = {name: tool.treat == "approve" for name, tool in tools.items()}
        guard = app.tools(
            approval={**approval, "*": settings.default == "approve"},
            same={name: tool.same for name, tool in tools.items() if tool.same is not None},
            repeat={name: tool.repeat for name, tool in tools.items()},
            cost={name: tool.costs for name, tool in tools.items() if tool.cost},
            budgets=settings.budgets,
            timeout=settings.timeout,
        )
        self._caller = caller_of(guard)
        otherwise = settings.conversation.otherwise
        self._windows = None if otherwise is None else Windows(engine, otherwise.window)

    async def read(self, ctx: Context, offer: Offer, given: dict[str, Any]) -> CallToolResult:
        try:
            return await self._send(ctx, await offer.server.session(), offer, given, {})
        except Unavailable as error:
            return _said(str(error), is_error=True)

    async def guarded(
        self, ctx: Context, offer: Offer, given: dict[str, Any], actor: str
    ) -> CallToolResult:
        receipt = given.pop(offer.again, None)
        try:
            values = offer.validated(given)
            call = Call(
                offer.name,
                await self._conversation(ctx, actor),
                filled := offer.with_defaults(values),
                filled,
                offer.tool.input_schema,
                lambda wanted: isinstance(receipt, str) and wanted in receipt,
                actor=actor,
            )
            answer = await self._caller.call(call, lambda: self._run(ctx, offer, values), _kept)
        except Error as error:  # none is raised once the tool has been called
            return _said(telling.refused(error), is_error=True)
        return _result(answer, offer)

    async def _conversation(self, ctx: Context, actor: str) -> str:
        name = self._settings.conversation.meta
        if (given := cast(Mapping[str, Any], ctx.meta or {}).get(name)) is None and self._windows:
            return await self._windows.current(actor)
        how = f"send it in _meta as {name!r}, or set conversation.else.window in the gateway's file"
        conversation = checked_conversation(given, how)
        # Over HTTP, one token must not be given the results of another's calls.
        return checked_conversation(f"{actor}/{conversation}", how) if ctx.request else conversation

    async def _run(self, ctx: Context, offer: Offer, values: dict[str, Any]) -> CallToolResult:
        try:
            session = await offer.server.session()
        except Unavailable as error:
            raise Refused(f"Not called: {error}.") from None
        try:
            result = await self._send(ctx, session, offer, values, {TOKEN_META: context().token})
        except MCPError as error:
            if isinstance(error.__cause__, httpx2.ConnectError):
                raise Refused(
                    f"Not called: the server {offer.server.name} is not reached."
                ) from None
            if error.code not in _MAY_BE_OUR_OWN and _is_a_refusal(offer, error.message):
                raise Declined(_said(error.message, is_error=True), error.message) from None
            raise Unknown(f"The server {offer.server.name} gave no result: {error}") from None
        if not result.is_error:
            return result
        said = " ".join(part.text for part in result.content if isinstance(part, TextContent))
        if _is_a_refusal(offer, said):
            raise Declined(result, said)
        raise Unknown(f"The tool reported an error, perhaps halfway: {said}")

    async def _send(
        self,
        ctx: Context,
        session: ClientSession,
        offer: Offer,
        values: dict[str, Any],
        ours: dict[str, str],
    ) -> CallToolResult:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            with contextlib.suppress(Exception):  # the client may have left, and the call goes on
                await ctx.session.report_progress(progress, total, message)

        given = cast(Mapping[str, Any], ctx.meta or {})
        meta = {n: v for n, v in given.items() if not n.startswith(_OF_THE_PROTOCOL)} | ours
        # The session's method sends once; the client's sends again after some answers.
        return await offer.server.send(
            session,
            lambda session: session.call_tool(
                offer.tool.name,
                values,
                progress_callback=progress if "progress_token" in given else None,
                meta=cast(types.RequestParamsMeta, meta) or None,
            ),
        )


_OF_THE_PROTOCOL = ("io.modelcontextprotocol/", "progress_token", "progressToken")
# The SDK gives these codes to an answer that never came or cannot be read.
_MAY_BE_OUR_OWN = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)


def _is_a_refusal(offer: Offer, said: str) -> bool:
    return any(words.casefold() in said.casefold() for words in offer.settings.refused)


def _kept(result: CallToolResult) -> Any:
    members = {"content", "structured_content"}
    return result.model_dump(mode="json", by_alias=True, exclude_none=True, include=members)


def _said(text: str, *, is_error: bool = False) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=is_error)


def _result(answer: Answer, offer: Offer) -> CallToolResult:
    if answer.handed_back is not None:
        return cast(CallToolResult, answer.handed_back.deliver())
    result, note = answer.value, answer.note
    if not answer.returned:
        if answer.record is None or not answer.has_stored_result:
            return _said(note)
        result = _replayed(shown_result(answer.record))
        note += f" Only if the user then asks for it once more, pass that receipt as {offer.again}."
    return cast(
        CallToolResult,
        result.model_copy(update={"content": [*result.content, TextContent(text=note)]}),
    )


def _replayed(stored: Any) -> CallToolResult:
    """A person who resolved a doubt may have given any JSON as the result."""
    with contextlib.suppress(ValueError):
        return CallToolResult.model_validate(stored)
    return CallToolResult(content=[] if stored is None else [TextContent(text=as_text(stored))])
