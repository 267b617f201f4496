"""The guard as a capability of a pydantic-ai agent."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import traceback
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext, exceptions, messages
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition

from semel.agents.calling import Caller
from semel.agents.guard import caller_of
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
from semel.agents.rejecting import asked_about
from semel.core.decisions import Signature
from semel.core.options import checks_options
from semel.core.record import Record
from semel.core.rule import State
from semel.core.signals import Refused, Unknown

_HOW = (
    "pass conversation_id= to agent.run, or give semel.agents.pydantic_ai conversation=. An id "
    "that pydantic-ai made up is not enough, and any UUID of version 7 is taken for one"
)
# Another capability may recover from a tool's exception, and return as if all had gone well.
_raised: contextvars.ContextVar[list[Exception]] = contextvars.ContextVar("semel tool's errors")


@checks_options("semel.agents.pydantic_ai")
def pydantic_ai(
    guard: Any, *, conversation: Callable[..., object] | None = None, pause: bool | None = None
) -> AbstractCapability[Any]:
    """`conversation` takes the run's context; by default it is the run's `conversation_id`."""
    return _Guarding(caller_of(guard), conversation, pause)


@dataclasses.dataclass
class _Guarding(AbstractCapability[Any]):
    caller: Caller
    conversation: Callable[..., object] | None
    pause: bool | None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        for part in ctx.messages[-1].parts if ctx.messages else ():
            if isinstance(part, messages.ToolReturnPart) and part.outcome == "denied":
                await self._reject(ctx, part.tool_name, part.tool_call_id, str(part.content))
        return request_context

    async def _reject(
        self, ctx: RunContext[Any], tool: str, id: str, why: str, *, but: str | None = None
    ) -> None:
        def rejected(record: Record) -> str | None:
            return id if id in asked_about(record) and record.id != but else None

        if not self.caller.rules.is_read(tool):
            by = Signature("pydantic-ai", why)
            await self.caller.reject(self._conversation_of(ctx), tool, rejected, by)

    def _conversation_of(self, ctx: RunContext[Any]) -> str:
        chosen = (
            self.conversation(ctx) if self.conversation else _unless_made_up(ctx.conversation_id)
        )
        return checked_conversation(chosen, _HOW)

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, error: Exception, **_: Any
    ) -> Any:
        _raised.get([]).append(error)
        raise error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: messages.ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        rules = self.caller.rules
        rules.warn_of_unknown_tools(list((ctx.tool_manager and ctx.tool_manager.tools) or ()))
        if rules.is_read(call.tool_name):
            return await handler(args)

        async def tool() -> Any:
            former = _raised.set(raised := list[Exception]())
            try:
                result = await handler(args)
            except Exception as error:
                raise _as_evidence(raised[0] if raised else error) from error.__cause__
            finally:
                _raised.reset(former)
            if raised:
                raise _as_evidence(raised[0])
            return result

        ours = self._call(ctx, call, tool_def, args)
        answer = await self.caller.call(ours, tool, _kept)
        if ours.decision and answer.record:  # with `override_args`, another command was asked about
            why = "Other arguments were approved in its place."
            await self._reject(ctx, call.tool_name, call.tool_call_id, why, but=answer.record.id)
        if ours.id and answer.record and answer.record.state == State.HELD:
            raise exceptions.ApprovalRequired(
                {"semel": answer.record.id, "reason": answer.record.reason}
            )
        return _result(answer)

    def _call(
        self, ctx: RunContext[Any], call: messages.ToolCallPart, tool: ToolDefinition, args: Any
    ) -> Call:
        said = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, dict) else {}
        can_pause = self.pause or (self.pause is None and _can_defer(ctx))
        schema = tool.parameters_json_schema
        if len(args) == 1 and not args.keys() & schema.get("properties", args).keys():
            (args,) = args.values()  # a lone parameter that is a model is shown as its fields
        return Call(
            call.tool_name,
            self._conversation_of(ctx),
            args,
            call.args_as_dict(),
            schema,
            seen_before_user(ctx.messages, _is_users, _returns_in),
            call.tool_call_id if can_pause else None,
            Decision(True, "pydantic-ai", said.get("actor")) if ctx.tool_call_approved else None,
        )


def _unless_made_up(conversation: str | None) -> str | None:
    with contextlib.suppress(ValueError):
        if conversation and uuid.UUID(conversation).version == 7:
            return None
    return conversation


def _can_defer(ctx: RunContext[Any]) -> bool:
    output = ctx.agent.output_type if ctx.agent else ()
    kinds = output if isinstance(output, list | tuple) else getattr(output, "__args__", ())
    return DeferredToolRequests in kinds


def _is_users(message: messages.ModelMessage) -> bool:
    """A tool can add content under the user's role, beside its result."""
    kinds = {type(part) for part in message.parts}
    return messages.UserPromptPart in kinds and not any(
        issubclass(kind, messages.BaseToolReturnPart) for kind in kinds
    )


def _returns_in(message: messages.ModelMessage) -> str:
    names = ("content", "tool_call_id")
    return " ".join(str(getattr(part, name, "")) for part in message.parts for name in names)


def _as_evidence(error: Exception) -> BaseException:
    if isinstance(error, exceptions.ApprovalRequired):
        return Paused(error)
    if isinstance(error, exceptions.CallDeferred):  # it has handed the work on
        return Ended(error)
    if isinstance(error, exceptions.SkipToolExecution):
        return Declined(error, "Another capability skipped it.")
    retry = error if isinstance(error, exceptions.ModelRetry) else error.__cause__
    if not isinstance(retry, exceptions.ModelRetry):
        return error
    # The framework asks for a retry after its own timeout too, and after any error of an MCP tool.
    frames = [frame for frame, _ in traceback.walk_tb(retry.__traceback__)]
    is_the_tools_word = not frames or not frames[-1].f_globals["__name__"].startswith("pydantic_ai")
    handled = retry.__cause__ or retry.__context__
    if is_the_tools_word and isinstance(handled, LookupError | ValueError | Refused | None):
        return Declined(error, retry.message)
    return Unknown(retry.message)


def _kept(result: Any) -> Any:
    return as_json(result.return_value if isinstance(result, messages.ToolReturn) else result)


def _with_note(value: Any, note: str) -> Any:
    if isinstance(value, messages.ToolReturn):
        return dataclasses.replace(value, return_value=_with_note(value.return_value, note))
    if value is None or isinstance(value, str):
        return f"{value}\n\n{note}" if value else note
    has_files = isinstance(value, list) and any(map(messages.is_multi_modal_content, value))
    return [*value, note] if has_files else [value, note]


def _result(answer: Answer) -> Any:
    if answer.handed_back is not None:
        return answer.handed_back.deliver()
    return _with_note(answer.value, answer.text) if answer.returned else answer.text
