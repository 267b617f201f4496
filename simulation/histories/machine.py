"""A machine with virtual time, on which unchanged semel processes run, stop and crash.

It replaces the standard library's clocks and event loops, and the threads and chance of `Host`.
Nothing is put back afterwards, so each history runs in a fork of its own.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import random
import selectors
import socket
import sqlite3
import time
from collections.abc import Callable, Coroutine
from typing import Any

from semel.host import Host
from simulation.loop import _Task
from simulation.scheduler import Scheduler, Thread

_EPOCH = 1_800_000_000.0
_UPTIME_SECONDS = 5_000.0
_PATIENCE_SECONDS = 0.1  # of real time


class Died(Exception):
    """The process crashed before it answered."""


class Machine:
    def __init__(self, seed: int) -> None:
        self.scheduler = Scheduler(random.Random(f"{seed}/turns"))
        self.clock_error = 0.0  # how far the wall clock has been stepped
        self.grain = 0.001  # timers fire late, at a multiple of this, so that idling costs little
        self.owners: dict[Thread | None, Process] = {}
        self.on_error: Callable[[dict[str, Any]], object] = print
        self.awaited: set[socket.socket] = set()  # a real server has yet to answer on these
        self._chance = random.Random(f"{seed}/host")

    @property
    def now(self) -> float:
        return self.scheduler.now

    @property
    def process(self) -> Process:
        return self.owners[self.scheduler.current]

    def wall(self) -> float:
        return _EPOCH + self.now + self.clock_error

    def run(self, main: Callable[[], object]) -> None:
        self._install()

        def body() -> None:
            try:
                main()
            finally:
                self.scheduler.stopped = True

        Process(self).start_thread(body)
        self.scheduler.run()

    def wait(self, until: Callable[[], object], seconds: float = math.inf) -> None:
        """Block the calling thread. Whoever makes `until` true must wake it."""
        thread, end = self.scheduler.current, self.now + seconds
        assert thread is not None
        if seconds < math.inf:
            self.scheduler.at(end, thread.wake)
        while not until() and self.now < end:
            thread.wait()

    def _install(self) -> None:
        machine, chance = self, self._chance
        real_connect, real_open, real_close = sqlite3.connect, os.open, os.close

        def connect(*args: Any, **options: Any) -> sqlite3.Connection:
            self.process.connections.append(connection := real_connect(*args, **options))
            return connection

        def open_file(*args: Any, **options: Any) -> int:
            descriptor = real_open(*args, **options)
            self.process.files[descriptor] = os.fstat(descriptor)
            return descriptor

        def close_file(descriptor: int) -> None:
            self.process.files.pop(descriptor, None)
            real_close(descriptor)

        class Policy(asyncio.DefaultEventLoopPolicy):
            def new_event_loop(self) -> Loop:
                return Loop(machine)

        def clock(which: int) -> float:
            return self.wall() if which == time.CLOCK_REALTIME else time.monotonic()

        sqlite3.connect, os.open, os.close = connect, open_file, close_file
        time.time, time.time_ns = self.wall, lambda: int(self.wall() * 1e9)
        time.monotonic, time.clock_gettime = lambda: _UPTIME_SECONDS + self.now, clock
        asyncio.set_event_loop_policy(Policy())
        Host.side_loop = lambda _, name: _SideLoop(self.process)
        Host.run_in_thread = lambda _, job: self.process.start_thread(job)
        Host.random = lambda _: chance.random()
        Host.new_id = lambda _: f"{int(self.wall() * 1000):012x}{chance.getrandbits(80):020x}"
        Host.process_name = lambda _: "machine"


class Process:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.alive = True
        self.connections: list[Any] = []
        self.files: dict[int, os.stat_result] = {}
        self.loops: list[Loop] = []
        self._threads: list[Thread] = []
        self._main: _SideLoop | None = None
        self._caller: Thread | None = None

    def start_thread(self, body: Callable[[], object]) -> Thread:
        self._threads.append(thread := Thread(self.machine.scheduler, body))
        self.machine.owners[thread] = self
        return thread

    def call(self, work: Coroutine[Any, Any, Any], seconds: float = 120.0) -> Any:
        """Run it on this process's main loop, and wait."""
        self._main = self._main or _SideLoop(self)
        caller = self._caller = self.machine.scheduler.current
        assert caller is not None
        future = asyncio.run_coroutine_threadsafe(work, self._main.loop)
        future.add_done_callback(lambda _: caller.wake())
        self.machine.wait(lambda: future.done() or not self.alive, seconds)
        if not self.alive:
            raise Died
        return future.result(timeout=0)

    def kill(self) -> None:
        """No `finally` runs. Its connections are closed and its file locks are released."""
        self.alive = False
        for connection in self.connections:
            connection.close()
        for descriptor, opened in list(self.files.items()):
            with contextlib.suppress(OSError):  # a file object may have closed it
                if os.path.samestat(os.fstat(descriptor), opened):
                    os.close(descriptor)
        for loop in self.loops:
            loop.hang_up()
        self.connections, self.files = [], {}
        for thread in self._threads:
            thread.hold(math.inf)
        if self._caller is not None:
            self._caller.wake()
        if (current := self.machine.scheduler.current) in self._threads:
            current.give_way()


class _SideLoop:
    def __init__(self, process: Process) -> None:
        self.loop = Loop(process.machine, process)
        process.start_thread(self.loop.run_forever)

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)


class Loop(asyncio.SelectorEventLoop):
    """The standard loop, which gives way to other threads where it would have slept."""

    def __init__(self, machine: Machine, process: Process | None = None) -> None:
        self._machine = machine
        self._thread: Thread | None = None
        self._alarm: float | None = None
        self._patience = _PATIENCE_SECONDS
        self._kept: list[asyncio.Task[Any]] = []
        super().__init__(selector := selectors.PollSelector())
        self._poll, selector.select = selector.select, self._select
        self.set_task_factory(self._new_task)
        (process or machine.process).loops.append(self)

    def _new_task(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = _Task(work, loop, next(self._machine.scheduler.serials), **options)
        self._kept.append(task)  # collecting a dead process's task would run its `finally` blocks
        return task

    def _select(self, timeout: float | None) -> list[Any]:
        machine = self._machine
        thread = self._thread = machine.scheduler.current
        assert thread is not None
        sockets = self._selector.get_map()
        awaits = any(sock.fileno() in sockets for sock in machine.awaited if sock.fileno() >= 0)
        events = self._poll(self._patience if awaits and timeout != 0 else 0) if sockets else []
        # An answer that is long in coming waits for a lock, whose holder needs turns.
        self._patience = _PATIENCE_SECONDS if events or not awaits else 0.001
        if timeout == 0 or events or awaits:
            thread.wake()
        elif timeout is not None:
            alarm = math.ceil((machine.now + timeout) / machine.grain) * machine.grain + 1e-6
            if alarm != self._alarm:
                self._alarm = alarm
                machine.scheduler.at(alarm, lambda: self._alarm == alarm and self._ring())
        thread.wait()
        return events

    def _ring(self) -> None:
        self._alarm = None
        self._write_to_self()

    def _write_to_self(self) -> None:
        if self._thread is not None:
            self._thread.wake()

    def _make_self_pipe(self) -> None:
        """Threads are woken by the scheduler."""

    _close_self_pipe = _make_self_pipe

    def hang_up(self) -> None:
        """What the kernel does to a dead process's sockets."""
        for transport in list(self._transports.values()):
            with contextlib.suppress(OSError):
                transport.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if "handle" in context:
            self._machine.on_error(context)
