"""The guard as a middleware of LangChain's `create_agent`, which runs on LangGraph."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from semel.agents.guard import Guard, caller_of
from semel.agents.history import seen_before_user
from semel.agents.model import (
    Answer,
    Call,
    Decision,
    Declined,
    Ended,
    Paused,
    as_json,
    checked_conversation,
)
from semel.core.explaining import explain
from semel.core.options import checks_options
from semel.core.record import Record
from semel.core.rule import State
from semel.core.signals import Unknown

log = logging.getLogger("semel")

_ANSWER_FORM = '{"decisions": [{"type": "approve" or "reject"}]}'
_HOW = (
    'pass config={"configurable": {"thread_id": ...}}, or give semel.agents.langchain conversation='
)


@checks_options("semel.agents.langchain")
def langchain(
    guard: Any, *, conversation: Callable[..., object] | None = None, pause: bool = True
) -> AgentMiddleware[Any, Any]:
    """List it last. `conversation` takes the tool's runtime; by default it is the thread's id."""
    return _Guarding(guard, conversation, pause)


class _Guarding(AgentMiddleware[Any, Any]):
    def __init__(
        self, guard: Guard, conversation: Callable[..., object] | None, pause: bool
    ) -> None:
        super().__init__()
        self._caller, self._conversation, self._pause = caller_of(guard), conversation, pause

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if not isinstance(call := self._call(request), Call):
            return call or await handler(request)

        async def tool() -> Any:
            with _pausing():
                return _unless_failed(request, await handler(request))

        keep = functools.partial(_kept, request)
        held = await self._caller.hold(call) if call.id else None
        return _result(request, await self._caller.call(_decided(call, held), tool, keep))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        if not isinstance(call := self._call(request), Call):
            return call or handler(request)

        def tool() -> Any:
            with _pausing():
                return _unless_failed(request, handler(request))

        keep = functools.partial(_kept, request)
        held = self._caller.hold_sync(call) if call.id else None
        return _result(request, self._caller.call_sync(_decided(call, held), tool, keep))

    def _call(self, request: ToolCallRequest) -> Call | ToolMessage | None:
        """None for a read, and a message for arguments that the tool would not take."""
        name, given, runtime = request.tool_call["name"], request.tool_call["args"], request.runtime
        self._caller.rules.warn_of_unknown_tools([tool.name for tool in runtime.tools])
        if self._caller.rules.is_read(name):
            return None
        settings = runtime.config.get("configurable", {})
        chosen = self._conversation(runtime) if self._conversation else settings.get("thread_id")
        conversation = checked_conversation(chosen, _HOW)
        try:
            values, schema = _validated(request.tool, given)
        except ValidationError as error:
            text = f"Invalid arguments for {name}: {explain(error)}. Please fix them and try again."
            return _message(request, text, status="error")
        state = request.state
        messages: Any = state.get("messages", ()) if isinstance(state, Mapping) else state
        has_seen = seen_before_user(
            getattr(messages, "messages", messages),
            lambda message: isinstance(message, HumanMessage),
            lambda message: str(message.content),
        )
        can_pause = self._pause and settings.get("__pregel_checkpointer") is not None
        id = request.tool_call["id"] if can_pause else None
        return Call(name, conversation, values, given, schema, has_seen, id)


def _validated(tool: BaseTool | None, given: dict[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """Done here, as later a `ValidationError` may as well come from the middle of the tool."""
    if tool is None:
        return given, {}
    shown, whole = tool.tool_call_schema, tool.args_schema
    if not (isinstance(whole, type) and issubclass(whole, BaseModel)):
        return given, shown if isinstance(shown, dict) else {"properties": tool.args}
    assert isinstance(shown, type) and issubclass(shown, BaseModel)
    injected = whole.model_fields.keys() - shown.model_fields.keys()
    given = {name: value for name, value in given.items() if name not in injected}
    try:
        values = whole.model_validate(given)
    except ValidationError as error:
        if not all(fault["loc"] and fault["loc"][0] in injected for fault in error.errors()):
            raise
        values = shown.model_validate(given)  # it has the fields, though not their validators
    return (shown.model_validate(given) if injected else values), shown.model_json_schema()


def _decided(call: Call, record: Record | None) -> Call:
    """Pause the graph for a person, in the form that LangChain's own approvals have."""
    if record is None:
        return call
    why = f"{record.reason or 'It needs approval.'} In semel it is the command {record.id}."
    question = {
        "action_requests": [{"name": call.tool, "args": call.given, "description": why}],
        "review_configs": [{"action_name": call.tool, "allowed_decisions": ["approve", "reject"]}],
    }
    try:
        # LangGraph matches answers to interrupts by their order. So ask even if the console has
        # approved since: otherwise an interrupt inside the tool would get this one's answer.
        answer = interrupt(question)
    except GraphInterrupt:
        if record.state == State.HELD:
            raise
        return call
    match answer:
        case {"decisions": [{"type": "approve" | "reject" as kind} as said]}:
            actor = said.get("actor") or answer.get("actor")
            decision = Decision(kind == "approve", "langchain", actor, said.get("message"))
            return dataclasses.replace(call, decision=decision)
    if record.state == State.HELD:
        # LangGraph stores the answer and gives it again, so an exception would block the thread.
        log.warning("%s stays held, as the answer is not of the form %s", call.tool, _ANSWER_FORM)
    return call


@contextlib.contextmanager
def _pausing() -> Iterator[None]:
    try:
        yield
    except GraphInterrupt as pause:
        raise Paused(pause) from None
    except GraphBubbleUp as signal:  # as for the parent graph; the tool has run to its end
        raise Ended(signal) from None


def _unless_failed(request: ToolCallRequest, result: Any) -> Any:
    """LangGraph may have turned the tool's exception into a message."""
    if isinstance(result, ToolMessage) and result.status == "error":
        if request.tool is None and "is not a valid tool" in result.text:
            raise Declined(result, "There is no such tool.")
        raise Unknown(result.text)
    return result


def _own_message(request: ToolCallRequest, result: Any) -> ToolMessage | None:
    """A tool that updates the graph's state has its message inside that update."""
    for each in result if isinstance(result, list) else [result]:
        update = each.update if isinstance(each, Command) else [each]
        for message in update.get("messages", ()) if isinstance(update, Mapping) else update or ():
            if isinstance(message, ToolMessage) and message.tool_call_id == request.tool_call["id"]:
                return message
    return None


def _kept(request: ToolCallRequest, result: Any) -> Any:
    message = _own_message(request, result)
    return as_json(message.content) if message else None


def _message(request: ToolCallRequest, text: str, **more: Any) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], **more)


def _result(request: ToolCallRequest, answer: Answer) -> Any:
    if answer.handed_back is not None:
        return answer.handed_back.deliver()
    if not answer.returned:
        return _message(request, answer.text)
    if message := _own_message(request, answer.value):
        content, note = message.content, {"type": "text", "text": answer.text}
        message.content = (
            f"{content}\n\n{answer.text}" if isinstance(content, str) else [*content, note]
        )
    return answer.value
