"""An event loop that runs as one simulated thread, by the virtual clock."""

from __future__ import annotations

import asyncio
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


class Loop(asyncio.AbstractEventLoop):
    def __init__(
        self,
        scheduler: Scheduler,
        new_thread: Callable[[Callable[[], object]], Thread],
        on_error: Callable[[dict[str, Any]], object],
    ) -> None:
        self._scheduler = scheduler
        self._on_error = on_error
        self._ready: deque[asyncio.Handle] = deque()
        # Held to the end: collecting a dead process's task would run its `finally` blocks.
        self.tasks: set[asyncio.Task[Any]] = set()
        self.thread = new_thread(self._run)

    @property
    def busy(self) -> bool:
        return bool(self.tasks or self._ready)

    def _run(self) -> None:
        while not self._scheduler.stopped:
            self.run_ready()
            if self._ready:
                self.thread.wake()
            if not self._scheduler.stopped:
                self.thread.wait()

    def run_ready(self) -> None:
        asyncio._set_running_loop(self)
        try:
            for _ in range(len(self._ready)):
                handle = self._ready.popleft()
                if not handle.cancelled():
                    handle._run()
        finally:
            asyncio._set_running_loop(None)

    def _enqueue(self, handle: asyncio.Handle) -> None:
        if not handle.cancelled():
            self._ready.append(handle)
            self.thread.wake()

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:
        self._enqueue(handle := asyncio.Handle(callback, args, self, context))
        return handle

    call_soon_threadsafe = call_soon

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        self._scheduler.at(when, lambda: self._enqueue(handle))
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        """It is dropped when its time comes."""

    def time(self) -> float:
        return self._scheduler.now

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = _Task(work, self, next(self._scheduler.serials), **options)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if "handle" in context:  # the others come from the garbage collector, in its own time
            self._on_error(context)

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True
