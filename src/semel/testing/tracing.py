"""Follows one call of a handler line by line, so that a fault can strike anywhere in it.

Only the handler's own lines are places to crash. What it calls may be the fake target, and a real
target does not die halfway through a request because its caller has.
"""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import linecache
import os
import sys
import sysconfig
from collections.abc import Awaitable, Callable, Generator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple, Protocol

from semel.testing.replies import clients_among

_SEMEL = f"{Path(__file__).parent.parent}{os.sep}"
_CONNECTORS = tuple(f"{_SEMEL}{name}{os.sep}" for name in ("connectors", "link"))
_LIBRARIES = (_SEMEL, *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_NOP = dis.opmap["NOP"]
_RETURNS = {dis.opmap.get(name) for name in ("RETURN_VALUE", "RETURN_CONST")}
_CALLED_OUTRIGHT = ("<lambda>", "__call__")
_LEAVING = ("__exit__", "__aexit__")
_WEAK_REFERENCES = ("weakref", "_weakrefset")
_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        path = Path(self.file)
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        source = linecache.getline(self.file, self.line).strip()
        return f"{shown}:{self.line}" + (f" `{source}`" if source else "")


class CallSite(NamedTuple):
    place: Place
    offset: int  # tells apart the calls on one line
    is_connector: bool
    may_time_out: bool  # it is awaited or guarded, unlike a call that only computes
    can_be_skipped: bool  # unlike a block's clean-up, or work that was begun elsewhere
    clients: tuple[str, ...]  # the well-known libraries that the caller's module imports


class Listener(Protocol):
    """Each method may raise, and the handler then gets that exception."""

    def before_line(self, place: Place) -> None: ...
    def before_call(self, site: CallSite) -> None: ...
    def after_call(self, site: CallSite) -> None: ...


def code_of(handler: Any) -> CodeType | None:
    function = inspect.unwrap(getattr(handler, "hook", handler))
    if isinstance(function, functools.partial):
        return code_of(function.func)
    function = function if inspect.isroutine(function) else type(function).__call__
    return getattr(function, "__code__", None)


class Tracer:
    def __init__(self, code: CodeType | None, listener: Listener) -> None:
        self._code = code
        self._listener = listener
        self._line_starts: dict[int, int] = {}
        self._clients: dict[CodeType, tuple[str, ...]] = {}

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        former = sys.gettrace()  # a debugger's, or coverage's
        profiled = sys.getprofile() is not None  # a profiler's hook cannot be put back
        if not profiled:
            sys.setprofile(self._on_built_in)
        sys.settrace(self._on_call)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(former)
            if not profiled:
                sys.setprofile(None)

    async def follow(self, awaitable: Awaitable[Any]) -> Any:
        return await _Stepped(self, awaitable)

    def woken(self, awaitable: Any) -> None:
        """The future that it awaited is done, so another task or thread may have acted."""
        frame = None
        while inspect.iscoroutine(awaitable):
            frame, awaitable = awaitable.cr_frame, awaitable.cr_await
        if frame and not inspect.isgenerator(awaitable):
            if site := self._site_in(frame, may_time_out=True, can_be_skipped=False):
                self._listener.after_call(site)

    def _on_built_in(self, frame: FrameType, event: str, arg: Any) -> None:
        """A call of C code may be the effect: a driver, or a list that stands in for the target."""
        # Not in a helper, which may be the fake in the middle of its own work.
        if frame.f_code is self._code and event in ("c_call", "c_return"):
            can_be_skipped = getattr(arg, "__name__", "") not in _LEAVING
            if site := self._site_in(frame, may_time_out=False, can_be_skipped=can_be_skipped):
                (self._listener.before_call if event == "c_call" else self._listener.after_call)(
                    site
                )

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        if frame.f_code is self._code:
            return self._on_line
        if (site := self._site_of(frame)) is None:
            return None
        self._listener.before_call(site)
        frame.f_trace_lines = False
        return self._on_return

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        # Python comes back to a `with` line to leave the block, and marks `try` with a NOP. An
        # exception raised at either would pass by the clean-up, and leave a lock held for good.
        if event == "line" and frame.f_code.co_code[frame.f_lasti] != _NOP:
            if self._line_starts.setdefault(frame.f_lineno, frame.f_lasti) == frame.f_lasti:
                self._listener.before_line(Place(frame.f_code.co_filename, frame.f_lineno))
        return self._on_line

    def _on_return(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "return" and frame.f_code.co_code[frame.f_lasti] in _RETURNS:
            if site := self._site_of(frame):
                self._listener.after_call(site)
        return self._on_return

    def _site_of(self, callee: FrameType) -> CallSite | None:
        caller, code = callee.f_back, callee.f_code
        is_finalizer = (
            code.co_name == "__del__" or callee.f_globals.get("__name__") in _WEAK_REFERENCES
        )
        if caller is None or is_finalizer or code.co_flags & _YIELDS:
            return None
        is_connector = code.co_filename.startswith(_CONNECTORS)
        if code.co_filename.startswith(_SEMEL) and not is_connector:
            return None
        implicit = code.co_name.startswith(("<", "__")) and code.co_name not in _CALLED_OUTRIGHT
        awaited = bool(code.co_flags & inspect.CO_COROUTINE)
        return self._site_in(
            caller,
            may_time_out=not implicit and (awaited or _is_guarded(caller)),
            can_be_skipped=code.co_name not in _LEAVING,
            is_connector=is_connector,
        )

    def _site_in(
        self,
        caller: FrameType,
        *,
        may_time_out: bool,
        can_be_skipped: bool = True,
        is_connector: bool = False,
    ) -> CallSite | None:
        """A call that may be to the target: the handler's own, or a helper's under `except`."""
        code = caller.f_code
        if code is not self._code and not _is_guarded(caller):
            return None
        if code not in self._clients:
            self._clients[code] = clients_among(list(caller.f_globals.values()))
        place, clients = Place(code.co_filename, caller.f_lineno), self._clients[code]
        return CallSite(place, caller.f_lasti, is_connector, may_time_out, can_be_skipped, clients)


def _is_guarded(frame: FrameType) -> bool:
    return frame.f_lineno in _guarded_lines(frame.f_code.co_filename)


@functools.lru_cache(maxsize=1024)
def _guarded_lines(file: str) -> frozenset[int]:
    """The lines of the user's own file that stand between a `try` and its `except`."""
    if file.startswith(_LIBRARIES):
        return frozenset()
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # edited since it was imported
        return frozenset()
    return frozenset(
        line
        for node in ast.walk(tree)
        if isinstance(node, ast.Try | ast.TryStar) and node.handlers
        for line in range(node.body[0].lineno, node.handlers[0].lineno)
    )


class _Stepped:
    """Traces a coroutine only while it runs, as other tasks share its thread."""

    def __init__(self, tracer: Tracer, awaitable: Awaitable[Any]) -> None:
        self._tracer = tracer
        self._awaitable, self._steps = awaitable, awaitable.__await__()

    def __await__(self) -> Generator[Any, Any, Any]:
        resume: Callable[[Any], Any] = self._steps.send
        given: Any = None
        while True:
            try:
                awaited = self._tracer.call(resume, given)
            except StopIteration as done:
                return done.value
            try:
                resume, given = self._steps.send, (yield awaited)
                if awaited is not None:
                    self._tracer.woken(self._awaitable)
            except BaseException as error:
                resume, given = self._steps.throw, error
