"""Everything that semel takes from the machine: time, chance, threads and proof of death.

The simulator replaces this one object, and so drives the real worker and the real store.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import queue
import random
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

from semel import greenlets

_IDLE_THREAD_SECONDS = 60.0
# Each goes on counting while the machine sleeps, as `time.monotonic` does only on Windows.
_UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))


class SideLoop:
    """An event loop on a thread of its own."""

    def __init__(self, name: str) -> None:
        self.loop: asyncio.AbstractEventLoop = asyncio.SelectorEventLoop()
        if greenlets.are_in_use():
            self._thread = greenlets.spawn(self._run)
        else:
            self._thread = threading.Thread(target=self._run, name=name, daemon=True)
            self._thread.start()

    def _run(self) -> None:
        try:
            self._run_until_stopped()
            tasks = asyncio.all_tasks(self.loop)
            for task in tasks:
                task.cancel()
            if tasks:
                self.loop.run_until_complete(asyncio.wait(tasks, timeout=1.0))
        finally:
            self.loop.close()

    def _run_until_stopped(self) -> None:
        # asyncio lets these two out of the loop when any task raises them. No signal arrives on
        # this thread, so they are a handler's own, and whoever awaits that task gets them too.
        while True:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                return self.loop.run_forever()

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        if asyncio._get_running_loop() is not self.loop:
            self._thread.join(timeout=2.0)


class FileLock:
    """An OS lock, which the kernel releases when the process dies."""

    _open: set[FileLock] = set()  # noqa: RUF012

    def __init__(self, path: Path, *, create: bool = True) -> None:
        import filelock

        self._lock, self._unlock = filelock.lock_descriptor, filelock.unlock_descriptor
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
        self._open.add(self)

    def try_acquire(self) -> bool:
        return self._lock(self._descriptor, blocking=False)

    def release(self) -> None:
        self._unlock(self._descriptor)

    def close(self) -> None:
        if self in self._open:
            self._open.discard(self)
            os.close(self._descriptor)

    @classmethod
    def drop_inherited(cls) -> None:
        """A child that kept its parent's descriptors would keep a dead parent looking alive."""
        for lock in list(cls._open):
            lock.close()


class _Threads:
    """Daemon threads. The standard pool joins its threads at exit, and a handler may hang."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, job: Callable[[], object]) -> None:
        if greenlets.are_in_use():
            greenlets.spawn(job)
            return
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="semel-thread", daemon=True).start()
        self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_THREAD_SECONDS)()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()


_threads = _Threads()
_chance = random.Random()  # our own, because users seed the global one


def _after_fork() -> None:
    global _threads
    _threads = _Threads()
    _chance.seed()
    FileLock.drop_inherited()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _boot_id() -> str:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    except OSError:
        return f"process {_chance.getrandbits(64):x}"
    with contextlib.suppress(OSError):  # a container may have an uptime of its own
        boot += " ".join(["", *Path("/proc/self/timens_offsets").read_text("ascii").split()])
    return boot


class Host:
    flushes_to_disk = True  # false only for a test's ledger, which is thrown away

    def time(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def uptime(self) -> float | None:
        """A clock that nobody can set. None where `time` is to be taken at its word."""
        return time.monotonic() if _UPTIME_CLOCK is None else time.clock_gettime(_UPTIME_CLOCK)

    def boot_id(self) -> str:
        """Equal for processes whose `uptime` can be compared."""
        return _boot_id()

    def waiting_for(
        self, command: str, seconds: float | None
    ) -> contextlib.AbstractContextManager[None]:
        """Held while a caller waits for a command, so that a test's clock can skip the wait."""
        return contextlib.nullcontext()

    def random(self) -> float:
        return _chance.random()

    def new_id(self) -> str:
        """32 hex characters. They begin with the time, so that indexes grow at one end."""
        return (time.time_ns() // 1_000_000 << 80 | _chance.getrandbits(80)).to_bytes(16).hex()

    def process_name(self) -> str:
        return f"{socket.gethostname()[:60]}-{os.getpid()}"

    def run_in_thread(self, job: Callable[[], object]) -> None:
        _threads.run(job)

    def side_loop(self, name: str) -> SideLoop:
        return SideLoop(name)

    def hold_life_lock(self, path: Path) -> Callable[[], None]:
        """Hold a lock for as long as this process lives. Returns how to give it up."""
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if hasattr(os, "getuid") and path.parent.stat().st_uid != os.getuid():
            raise PermissionError(f"{path.parent} belongs to another user")
        lock = FileLock(path)
        lock.try_acquire()

        def give_up() -> None:
            # The file goes first: leaving is not dying, and a thread may still be running.
            with contextlib.suppress(OSError):
                path.unlink()
            lock.close()

        return give_up

    def is_proven_dead(self, path: Path) -> bool:
        """True only if the lock is here and free. A missing file may be on another machine."""
        try:
            with contextlib.closing(FileLock(path, create=False)) as lock:
                return lock.try_acquire()
        except OSError:
            return False

    def forget_life_lock(self, path: Path) -> None:
        with contextlib.suppress(OSError):
            path.unlink()
