"""What logs and traces need of the runtime. It imports no library of either."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from typing import TYPE_CHECKING

from semel.core.record import Record

if TYPE_CHECKING:
    from semel.runtime.spans import Spans

# The action's name and the command, inside an attempt or a check.
at_work_on: ContextVar[tuple[str, Record] | None] = ContextVar("semel_work", default=None)


def spans_if_wanted() -> Spans | None:
    """None unless the program has set a tracer provider, and then no command pays for traces."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None:
        return None
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    from semel.runtime.spans import Spans

    return Spans(provider)
