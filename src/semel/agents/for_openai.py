"""Guarded copies of the function tools of the OpenAI Agents SDK."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.function_schema import function_schema
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from pydantic import BaseModel, TypeAdapter, ValidationError

from semel.agents import telling
from semel.agents.calling import Caller
from semel.agents.guard import caller_of
from semel.agents.history import seen_in_messages
from semel.agents.model import Answer, Call, Decision, Paused, checked_conversation
from semel.agents.rejecting import asked_about
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.options import checks_options
from semel.core.record import Record
from semel.core.rule import State

_HOW = "give semel.agents.openai a function such as conversation=lambda run: run.context.chat"
_Part = ToolOutputText | ToolOutputImage | ToolOutputFileContent
_PART = TypeAdapter[_Part](_Part)


@checks_options("semel.agents.openai")
def openai(
    guard: Any,
    tools: Iterable[Any],
    *,
    conversation: Callable[..., object] | None = None,
    pause: bool = True,
) -> list[Any]:
    """The tools, with a guarded copy in place of each that is not listed in `reads`."""
    caller, tools = caller_of(guard), list(tools)
    if conversation is None:
        checked_conversation(None, _HOW)
    assert conversation is not None
    caller.rules.warn_of_unknown_tools([tool.name for tool in tools])
    for tool in tools:
        if not (isinstance(tool, FunctionTool) or caller.rules.is_read(tool.name)):
            raise InvalidInput(
                f"{tool.name} is no function tool, so it cannot be guarded; list it in reads, or "
                "give it to the agent apart from these"
            )
    return [
        tool
        if caller.rules.is_read(tool.name)
        else _Guarded(caller, tool, conversation, pause).copy()
        for tool in tools
    ]


class _Guarded:
    def __init__(
        self, caller: Caller, tool: FunctionTool, conversation: Callable[..., object], pause: bool
    ) -> None:
        self._caller, self._conversation, self._pause = caller, conversation, pause
        # By default the SDK turns an exception into text, which would pass for a result.
        self._tool = set_function_tool_failure_error_function(copy.copy(tool), None)
        self._model: type[BaseModel] | None = None
        self._schema: Mapping[str, Any] = tool.params_json_schema
        if (function := getattr(tool, "__wrapped__", None)) and inspect.isroutine(function):
            described = function_schema(
                function, use_docstring_info=False, strict_json_schema=False
            )
            self._model, self._schema = (
                described.params_pydantic_model,
                described.params_json_schema,
            )

    def copy(self) -> FunctionTool:
        guarded = copy.copy(self._tool)
        guarded.on_invoke_tool, guarded.needs_approval = self._invoke, self._needs_approval
        guarded.is_enabled = self._is_enabled
        guarded.output_json_schema = None  # the model may get semel's words in place of a result
        guarded._output_type_adapter = None  # noqa: SLF001
        # The SDK's own message about a timeout would invite the model to try again.
        guarded.timeout_error_function = lambda run, error: telling.unsure("it timed out")
        return guarded

    def _call(self, run: RunContextWrapper[Any], given: Any, id: str) -> Call:
        """Raises `ValueError` for arguments that the tool would not take."""
        if not isinstance(given, dict):
            raise ValueError("they must be a JSON object")
        values = given if self._model is None else self._model.model_validate(given)
        is_approved = run.is_tool_approved(self._tool.name, id)
        return Call(
            self._tool.qualified_name,
            "",
            values,
            given,
            self._schema,
            seen_in_messages(run.turn_input),
            id if self._pause else None,
            Decision(True, "openai-agents") if is_approved else None,
        )

    async def _is_enabled(self, run: RunContextWrapper[Any], agent: Any) -> bool:
        """Also cancels rejected calls, as this is the only hook that runs after a rejection."""

        def rejected(record: Record) -> str | None:
            answers = {run.is_tool_approved(self._tool.name, id): id for id in asked_about(record)}
            return None if True in answers else answers.get(False)

        # Most runs have no answers, and must not cost a read for each tool and turn.
        if self._pause and getattr(run, "_approvals", True):
            conversation = checked_conversation(self._conversation(run), _HOW)
            by = Signature("openai-agents", "It was rejected.")
            await self._caller.reject(conversation, self._tool.qualified_name, rejected, by)
        own = self._tool.is_enabled
        is_on = own(run, agent) if callable(own) else own
        return bool(await is_on if inspect.isawaitable(is_on) else is_on)

    async def _needs_approval(
        self, run: RunContextWrapper[Any], given: dict[str, Any], id: str
    ) -> bool:
        conversation = checked_conversation(self._conversation(run), _HOW)
        own = self._tool.needs_approval
        needs = own(run, given, id) if callable(own) else own
        needs = await needs if inspect.isawaitable(needs) else needs
        try:
            call = replace(self._call(run, given, id), conversation=conversation)
        except ValueError:
            return False  # `_invoke` tells the model
        held = await self._caller.hold(call) if self._pause else None
        return bool(needs or (held and held.state == State.HELD))

    async def _invoke(self, run: ToolContext[Any], arguments: str) -> Any:
        conversation = checked_conversation(self._conversation(run), _HOW)
        try:
            call = self._call(run, json.loads(arguments or "{}"), run.tool_call_id)
        except (ValueError, RecursionError) as error:
            return telling.refused(f"its arguments are not valid: {explain(error)}")
        call = replace(call, conversation=conversation)
        return _result(await self._caller.call(call, lambda: self._run(run, arguments)))

    async def _run(self, run: ToolContext[Any], arguments: str) -> Any:
        value = await self._tool.on_invoke_tool(run, arguments)
        # An agent that serves as a tool returns when it pauses too, and is then called again.
        scope = get_agent_tool_state_scope(run)
        inner = run.tool_call and peek_agent_tool_run_result(run.tool_call, scope_id=scope)
        if getattr(inner, "interruptions", None):
            raise Paused(value)
        return value


def _is_a_part(value: Any) -> bool:
    """The SDK takes a dict for one too, and would show the model an image as an image."""
    try:
        is_meant = isinstance(value, _Part) or (isinstance(value, dict) and "type" in value)
        return is_meant and bool(_PART.validate_python(value))
    except ValidationError:
        return False


def _result(answer: Answer) -> Any:
    if answer.handed_back is not None:
        return answer.handed_back.deliver()
    if not answer.returned:
        return answer.text
    parts = answer.value if isinstance(answer.value, list | tuple) else [answer.value]
    if parts and all(map(_is_a_part, parts)):
        return [*parts, ToolOutputText(text=answer.text)]
    return f"{answer.value}\n\n{answer.text}"
