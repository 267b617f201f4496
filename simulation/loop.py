"""An event loop that runs as one simulated thread, by the virtual clock."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections import deque
from collections.abc import Callable
from typing import Any

from simulation.scheduler import Scheduler, Thread


class _Task(asyncio.Task[Any]):
    """Hashed by serial and not by address, so that a set of tasks has one order in every run."""

    def __init__(self, work: Any, loop: Loop, serial: int, **options: Any) -> None:
        self._serial = serial
        super().__init__(work, loop=loop, **options)

    def __hash__(self) -> int:
        return self._serial


class _Handle:
    """As `asyncio.Handle`, at a third of its cost. A seed makes thousands."""

    __slots__ = ("args", "callback", "context")

    def __init__(self, callback: Any, args: tuple[Any, ...], context: Any) -> None:
        self.callback, self.args = callback, args
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self) -> None:
        self.callback, self.args = None, ()

    def cancelled(self) -> bool:
        return self.callback is None


class _Timer(_Handle):
    __slots__ = ("moment",)

    def when(self) -> float:
        return self.moment


class Loop(asyncio.AbstractEventLoop):
    def __init__(
        self,
        scheduler: Scheduler,
        new_thread: Callable[[Callable[[], object]], Thread],
        on_error: Callable[[dict[str, Any]], object],
    ) -> None:
        self._scheduler = scheduler
        self._on_error = on_error
        self._ready: deque[_Handle] = deque()
        # Held to the end: collecting a dead process's task would run its `finally` blocks.
        self._tasks: list[asyncio.Task[Any]] = []
        self.thread = new_thread(self._run)

    @property
    def tasks(self) -> list[asyncio.Task[Any]]:
        """Those that have not ended."""
        self._tasks = [task for task in self._tasks if not task.done()]
        return self._tasks

    @property
    def busy(self) -> bool:
        return bool(self.tasks or self._ready)

    def _run(self) -> None:
        scheduler, thread = self._scheduler, self.thread
        while not scheduler.stopped:
            self.run_ready()
            if self._ready:
                thread.wake()
            if not scheduler.stopped:
                scheduler.home.switch()

    def run_ready(self) -> None:
        ready = self._ready
        asyncio._set_running_loop(self)
        try:
            for _ in range(len(ready)):
                handle = ready.popleft()
                if handle.callback is not None:
                    try:
                        handle.context.run(handle.callback, *handle.args)
                    except (Exception, asyncio.CancelledError) as error:
                        self._on_error({"message": f"in {handle.callback}", "exception": error})
        finally:
            asyncio._set_running_loop(None)

    def _enqueue(self, handle: _Handle) -> None:
        if handle.callback is not None:
            self._ready.append(handle)
            self.thread.wake()

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:
        self._ready.append(handle := _Handle(callback, args, context))
        self.thread.wake()
        return handle

    call_soon_threadsafe = call_soon

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = _Timer(callback, args, context)
        handle.moment = when
        self._scheduler.at(when, functools.partial(self._enqueue, handle))
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        return self.call_at(self._scheduler.now + delay, callback, *args, context=context)

    def time(self) -> float:
        return self._scheduler.now

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = _Task(work, self, next(self._scheduler.serials), **options)
        self._tasks.append(task)
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """What comes here is from the garbage collector, in its own time."""

    get_debug = bool  # false, and asked by every future, so it is not written in Python

    def is_closed(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True
