"""Whether a task of a workflow is awaiting something other than its fellow tasks.

asyncio has no public way to ask what a task waits for. If its private names change, no task is
found busy, and a pass is parked once its branches have been idle for a while.
"""

from __future__ import annotations

import asyncio
from collections.abc import Container, Iterable
from typing import Any

# In these a task waits for others, which the local variable of this name holds, if any does.
_AMONG_TASKS = {
    ("asyncio.tasks", "_wait"): "fs",
    ("asyncio.tasks", "wait_for"): "fut",
    ("asyncio.taskgroups", "__aexit__"): "self",
    ("asyncio.taskgroups", "_aexit"): "self",
    ("asyncio.locks", "acquire"): "",
    ("asyncio.locks", "wait"): "",
    ("asyncio.queues", "get"): "",
    ("asyncio.queues", "put"): "",
}


def any_busy(tasks: Iterable[asyncio.Future[Any]], waiting: Container[object]) -> bool:
    """Of these tasks and those that they await. The `waiting` ones are in a call of semel's."""
    to_see, seen = list(tasks), set()
    while to_see:
        future = to_see.pop()
        if future.done() or future in waiting or future in seen:
            continue
        seen.add(future)
        awaited = _awaited_by(future)
        if awaited is None:
            return True
        to_see += awaited
    return False


def _awaited_by(future: asyncio.Future[Any]) -> list[asyncio.Future[Any]] | None:
    """None if something else will end its wait, such as a timer, a socket or a thread."""
    if not isinstance(future, asyncio.Task):
        return getattr(future, "_children", None)  # which `gather` has
    if not hasattr(future, "_fut_waiter"):
        return []
    innermost: Any = future.get_coro()
    while getattr(getattr(innermost, "cr_await", None), "cr_frame", None) is not None:
        innermost = innermost.cr_await
    frame = getattr(innermost, "cr_frame", None)
    place = frame and (frame.f_globals.get("__name__"), frame.f_code.co_name)
    if frame is None or place not in _AMONG_TASKS:
        waiter = getattr(future, "_fut_waiter", None)
        return None if waiter is None else [waiter]
    held = frame.f_locals.get(_AMONG_TASKS[place], ())
    held = [held] if asyncio.isfuture(held) else getattr(held, "_tasks", held)
    return list(held) if isinstance(held, Iterable) else []
