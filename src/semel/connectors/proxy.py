"""A legacy backend, made durable from three plain functions."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from semel.connectors.call import Call, cause_of
from semel.core.errors import Error, InvalidInput
from semel.core.explaining import explain
from semel.core.limits import NOTES_BYTES, storable
from semel.core.options import checks_options
from semel.core.signals import Refused, ResultLost, Retry, Unknown, Unsettled
from semel.kernel import context_state, is_async
from semel.loops import in_thread, post, settle

if TYPE_CHECKING:
    from semel.kernel import Attempt, Context

RAW_REPLY_BYTES = NOTES_BYTES * 3 // 4  # the rest is left for the handler's own notes


class _Step:
    """One of the three functions, sync or async. A parameter named `ctx` gets the context."""

    def __init__(self, function: Callable[..., Any], name: str, most_values: int = 1) -> None:
        self._function = function
        self._threaded = not is_async(function)
        try:
            parameters = inspect.signature(function).parameters
        except ValueError:  # such as `int`, which does not describe itself
            self._ctx_at, self._ctx_named, self.values = None, False, 1
            return
        positional = [p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._ctx_at = next((at for at, p in enumerate(positional) if p.name == "ctx"), None)
        self._ctx_named = "ctx" in parameters and self._ctx_at is None
        self.values = sum(p.default is p.empty and p.name != "ctx" for p in positional)
        if self.values > most_values:
            raise InvalidInput(f"Proxy: {name} takes {self.values} values, and gets {most_values}")

    async def run(self, ctx: Context, *values: Any) -> Any:
        return await _awaited(await self.start(ctx, *values))

    async def start(self, ctx: Context, *values: Any) -> Any:
        """What the function returns, which may still have to be awaited."""
        given = list(values)
        if self._ctx_at is not None:
            given.insert(self._ctx_at, ctx)
        named = {"ctx": ctx} if self._ctx_named else {}
        work = functools.partial(self._function, *given, **named)
        return await in_thread(context_state(ctx).host, work) if self._threaded else work()


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class Proxy:
    """`encode(input)` makes a request, `invoke(request)` sends it, `decode(raw)` reads the reply.

    An `invoke` with a second parameter gets a callback, to be called from any thread with the raw
    reply or an exception. Any of the three may raise `Retry`, `Refused` or `Unknown`.
    """

    @checks_options("Proxy")
    def __init__(
        self,
        encode: Callable[..., Any],
        invoke: Callable[..., Any],
        decode: Callable[..., Any],
        *,
        name: str = "Proxy",
        input_type: Any = Any,
        reply_type: Any = Any,
    ) -> None:
        self._name = name
        self._encode = _Step(encode, "encode")
        self._invoke = _Step(invoke, "invoke", 2)
        self._decode = _Step(decode, "decode")
        try:
            self._input: TypeAdapter[Any] = TypeAdapter(input_type)
            self._reply: TypeAdapter[Any] = TypeAdapter(reply_type)
        except PydanticUserError as error:
            raise InvalidInput(f"Proxy: {error.message.split('. ')[0]}") from None

    async def call(self, ctx: Context, value: Any) -> Any:
        call = Call(ctx, self._name, True)
        attempt = context_state(ctx).attempt
        assert attempt is not None  # a check was refused above
        ends_at = asyncio.get_running_loop().time() + call.seconds
        with _classifying(call, "encode", call.refused):
            try:
                async with asyncio.timeout_at(ends_at):
                    request = await self._encode.run(ctx, self._input.validate_python(value))
            except TimeoutError as error:
                raise Retry(call.reason(f"encode failed: {cause_of(error)}")) from None
        with _classifying(call, "invoke", call.unknown), call.delegating():
            raw = await self._raw_reply(ctx, attempt, request, ends_at)
        try:
            return self._reply.validate_python(await self._decode.run(ctx, raw))
        except (Retry, Refused) as signal:  # the reply says that the backend did nothing
            raise call.did_nothing(signal) from None
        except Unknown:
            raise
        except (Exception, asyncio.CancelledError) as error:
            why = f"it happened, but decode failed: {_cause(error)}"
        raise ResultLost(f"{call.reason(why)}; {await _keep(ctx, attempt, raw)}")

    async def _raw_reply(self, ctx: Context, attempt: Attempt, request: Any, ends_at: float) -> Any:
        loop = asyncio.get_running_loop()
        replies: list[Any] = []
        heard: asyncio.Future[None] = loop.create_future()

        def callback(raw: Any = None) -> None:
            replies.append(raw)
            post(loop, settle, heard, None)

        calls_back = self._invoke.values == 2
        values = (request, callback) if calls_back else (request,)
        try:
            with _uninterrupted(attempt):
                started = await self._invoke.start(ctx, *values)
            async with asyncio.timeout_at(ends_at):
                returned = await _awaited(started)
                if not calls_back:
                    return returned
                if not replies:
                    await heard
        except Exception:
            if not replies:  # a reply outweighs whatever went wrong after it
                raise
        if isinstance(replies[0], Exception):
            raise replies[0]
        return replies[0]


@contextlib.contextmanager
def _classifying(call: Call, step: str, otherwise: Callable[[str], Exception]) -> Iterator[None]:
    try:
        yield
    except (Retry, Refused) as signal:
        raise call.did_nothing(signal) from None
    except Unknown:
        raise
    except Exception as error:
        if step == "invoke" and isinstance(error, Unsettled):
            raise  # another connector has classified it
        raise otherwise(f"{step} failed: {_cause(error)}") from error


@contextlib.contextmanager
def _uninterrupted(attempt: Attempt) -> Iterator[None]:
    """Outlive the deadline as a sync handler does, since a thread cannot be stopped.

    Nothing is repeated or ruled out meanwhile, and a late reply still counts.
    """
    task, attempt.task = attempt.task, None
    try:
        yield
    finally:
        attempt.task = task


def _cause(error: BaseException) -> str:
    return explain(error) if isinstance(error, ValidationError) else cause_of(error)


async def _keep(ctx: Context, attempt: Attempt, raw: Any) -> str:
    """Note the raw reply, and say where it is."""
    whole = storable(attempt.scrubbed(raw if isinstance(raw, str) else repr(raw)))
    text = whole[:RAW_REPLY_BYTES]
    while len(json.dumps(text)) > RAW_REPLY_BYTES:
        text = text[: len(text) * 9 // 10]
    try:
        with _uninterrupted(attempt):
            await ctx.note(raw_reply=text)
    except Error:  # the notes are full, or the ledger is closing
        return f"the raw reply: {text}"
    part = "the raw reply is" if text == whole else "the start of the raw reply is"
    return f"{part} in the note raw_reply"
