"""Looks after Django's connections around each attempt, as Django does around a request."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections


class FreshConnections:
    """A connection belongs to a thread, so semel enters this in the thread of a plain handler."""

    def __enter__(self) -> None:
        close_old_connections()

    def __exit__(self, *exception: object) -> None:
        close_old_connections()

    async def __aenter__(self) -> None:
        # Otherwise all async handlers would share one thread, whose connection nobody ever closes.
        self._context = ThreadSensitiveContext()
        await self._context.__aenter__()  # type: ignore[no-untyped-call]

    async def __aexit__(self, *exception: Any) -> None:
        try:
            has_a_thread = self._context in SyncToAsync.context_to_thread_executor
            if has_a_thread:
                await sync_to_async(self._end_thread)()
        finally:
            await self._context.__aexit__(*exception)  # type: ignore[no-untyped-call]

    def _end_thread(self) -> None:
        connections.close_all()


around_an_attempt: Callable[[], FreshConnections] = FreshConnections  # tests replace it
