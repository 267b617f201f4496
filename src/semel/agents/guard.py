"""The public guard, and its plain call for an agent loop that is written by hand."""

from __future__ import annotations

import asyncio
import inspect
import json
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from semel.agents import telling
from semel.agents.calling import Caller
from semel.agents.history import seen_in_messages
from semel.agents.model import Answer, Call, as_text, checked_conversation
from semel.agents.rules import Rules
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.limits import checked_name
from semel.core.options import checks_options
from semel.core.values import outline
from semel.core.values.schemas import Schema
from semel.core.values.shape import NOT_A_NUMBER, Unkept
from semel.kernel import Binding, Check, is_async

F = TypeVar("F", bound=Callable[..., Any])


class Guard:
    """Made by `app.tools`. An adapter puts it between a framework and its tools."""

    def __init__(self, binding: Binding, options: Mapping[str, Any]) -> None:
        self._caller = Caller(binding, Rules(binding.registry, options))

    def __repr__(self) -> str:
        return "<Guard>"

    @checks_options("guard.check")
    def check(self, tool: str, /, *, trust_absence_after: Duration | None = 60) -> Callable[[F], F]:
        """Declare how to ask the target whether a call in doubt happened: `(ctx, arguments...)`."""
        tool, trust = checked_name(tool, "the tool's name"), trust_absence_after
        trust = None if trust is None else seconds(trust, f"{tool}: trust_absence_after")

        def register(function: F) -> F:
            if not inspect.signature(function).parameters:
                raise InvalidInput(f"the check of {tool} must take ctx, and then any arguments")
            self._caller.rules.add_check(tool, Check(function, trust))
            return function

        return register

    async def call(
        self,
        tool: Callable[..., Any],
        arguments: Mapping[str, Any] | str,
        *,
        conversation: str,
        history: Sequence[Any],
        name: str | None = None,
    ) -> str:
        """Run a function for a model, and return the text to send back as its result."""
        call = self._plain_call(tool, arguments, conversation, history, name)
        if isinstance(call, str):
            return call
        if not is_async(tool):  # a thread cannot be stopped, so the attempt must stay with it
            return await asyncio.to_thread(self._run_sync, tool, call, asyncio.get_running_loop())
        if self._caller.rules.is_read(call.tool):
            return as_text(await tool(**dict(call.values)))
        return for_model(await self._caller.call(call, lambda: tool(**dict(call.values))))

    def call_sync(
        self,
        tool: Callable[..., Any],
        arguments: Mapping[str, Any] | str,
        *,
        conversation: str,
        history: Sequence[Any],
        name: str | None = None,
    ) -> str:
        """As `call`, for sync code and a plain `def` tool."""
        if is_async(tool):
            raise InvalidInput(
                "call_sync takes a plain function; await guard.call for an async one"
            )
        call = self._plain_call(tool, arguments, conversation, history, name)
        return call if isinstance(call, str) else self._run_sync(tool, call)

    def _run_sync(
        self, tool: Callable[..., Any], call: Call, loop: asyncio.AbstractEventLoop | None = None
    ) -> str:
        def run() -> Any:
            return _finished(tool(**dict(call.values)), loop)

        if self._caller.rules.is_read(call.tool):
            return as_text(run())
        return for_model(self._caller.call_sync(call, run))

    def _plain_call(
        self, tool: Any, arguments: Any, conversation: object, history: Any, name: str | None
    ) -> Call | str:
        function = getattr(tool, "func", tool)  # of a `partial`
        name = name or getattr(function, "__name__", "<")
        if name.startswith("<"):
            raise InvalidInput("this tool has no name of its own, so pass name=")
        if inspect.isasyncgenfunction(inspect.unwrap(function)):
            raise InvalidInput(f"{name} is an async generator; a tool must return its result")
        if isinstance(history, str) or not isinstance(history, Sequence):
            raise InvalidInput("history must be the list of the conversation's messages so far")
        conversation = checked_conversation(conversation, "pass conversation=")
        model = _model_of(tool, function)
        try:
            given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
            values = _validated(model, given)
        except json.JSONDecodeError as error:
            return telling.refused(f"its arguments are not valid JSON: {error}")
        except (InvalidInput, ValidationError, ValueError, RecursionError) as error:
            return telling.refused(f"its arguments are not valid: {explain(error)}")
        schema = model.model_json_schema()
        return Call(name, conversation, values, given, schema, seen_in_messages(history))


def caller_of(guard: object) -> Caller:
    if not isinstance(guard, Guard):
        raise InvalidInput(f"a guard is made by app.tools(); this is a {type(guard).__name__}")
    return guard._caller  # noqa: SLF001


def _finished(value: Any, loop: asyncio.AbstractEventLoop | None) -> Any:
    """A generator, or a plain decorator around an async tool, returns before any work is done."""
    if inspect.isgenerator(value):
        return list(value)
    if not inspect.isawaitable(value):
        return value

    async def awaited() -> Any:
        return await value

    if loop is None:
        return asyncio.run(awaited())
    return asyncio.run_coroutine_threadsafe(awaited(), loop).result()


def _hints_of(function: Callable[..., Any], names: Collection[str]) -> dict[str, Any]:
    """Only of these, as the type of a bound argument may be imported for type checkers alone."""
    function = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    written = getattr(function, "__annotations__", {})
    chosen = SimpleNamespace(__annotations__={n: written[n] for n in names if n in written})
    return typing.get_type_hints(chosen, getattr(function, "__globals__", {}), include_extras=True)


def _model_of(tool: Callable[..., Any], function: Callable[..., Any]) -> type[BaseModel]:
    """Of the parameters that are the model's to give. What a `partial` binds is not among them."""
    parameters = inspect.signature(tool).parameters
    hints = _hints_of(function, parameters.keys() - getattr(tool, "keywords", {}).keys())
    fields: dict[str, Any] = {}
    takes_more = False
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            takes_more = True
        elif name not in getattr(tool, "keywords", ()):
            default = ... if parameter.default is parameter.empty else parameter.default
            hint = hints.get(name, Any)
            fields[name] = (hint | None if default is None and hint is not Any else hint, default)
    config = ConfigDict(extra="allow" if takes_more else "forbid", protected_namespaces=())
    return create_model("Arguments", __config__=config, **fields)


def _validated(model: type[BaseModel], given: Any) -> BaseModel:
    values = model.model_validate(given)
    described = outline.of(cast(Schema, model.__pydantic_core_schema__))
    if (path := described.boolean_for_number(given, values)) is not None:
        raise Unkept("", path, NOT_A_NUMBER)
    return values


def for_model(answer: Answer) -> str:
    return f"{as_text(answer.value)}\n\n{answer.text}" if answer.returned else answer.text
