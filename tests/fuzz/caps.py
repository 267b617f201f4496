"""Caps on what one input may cost. Time is counted in CPU, so a busy machine fails nothing."""

import contextlib
import resource
import signal
import threading
from pathlib import Path

CPU_SECONDS = 5
MORE_BYTES = 2**30


class TooSlow(BaseException):
    """Not an `Exception`, so that no reader takes it for bad input."""


def _too_slow(*_):
    raise TooSlow(f"one input took more than {CPU_SECONDS} s of CPU")


def restart_clock():
    if signal.getsignal(signal.SIGPROF) is _too_slow:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)


@contextlib.contextmanager
def on_time():
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGPROF, signal.signal(signal.SIGPROF, _too_slow))
            stack.callback(signal.setitimer, signal.ITIMER_PROF, 0)
        restart_clock()
        yield


@contextlib.contextmanager
def on_memory():
    """Past it, Python raises `MemoryError`. Only Linux enforces one."""
    usual, sizes = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if sizes.exists() and usual[0] == resource.RLIM_INFINITY:
        taken = int(sizes.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (taken + MORE_BYTES, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)
