"""Under gevent every thread is a greenlet, but asyncio knows one running loop for all of them.

A second loop then cannot start, and Django refuses its ORM to views that seem to be on the first.
"""

from __future__ import annotations

import asyncio
import sys
import weakref
from collections.abc import Callable
from typing import Any

_watched: weakref.WeakSet[Any] = weakref.WeakSet()  # hubs: gevent has one for each real thread


def are_in_use() -> bool:
    """Asked at each use, since gunicorn patches a worker after it has loaded a preloaded app."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading"))


def spawn(job: Callable[[], object]) -> Any:
    """Unlike `Thread.start` it does not yield, as its caller may hold a lock that is unpatched."""
    gevent = sys.modules["gevent"]
    if (hub := gevent.get_hub()) not in _watched:
        _watched.add(hub)
        _keep_loops_apart(hub)
    return gevent.spawn(job)


def _keep_loops_apart(hub: Any) -> None:
    """Only gevent's own switches count: SQLAlchemy's greenlets are meant to share their loop."""
    loops: weakref.WeakKeyDictionary[Any, asyncio.AbstractEventLoop] = weakref.WeakKeyDictionary()

    def on_switch(event: str, between: tuple[Any, Any]) -> None:
        origin, target = between
        if target is hub:
            if (loop := asyncio._get_running_loop()) is not None:
                loops[origin] = loop
                asyncio._set_running_loop(None)
        elif origin is hub:
            asyncio._set_running_loop(loops.pop(target, None))
        if earlier is not None:
            earlier(event, between)

    earlier = sys.modules["greenlet"].settrace(on_switch)
