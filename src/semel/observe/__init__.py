"""Metrics and logs. Traces need no name: they begin when a tracer provider is set."""

from typing import TYPE_CHECKING, Any

from semel.core.errors import missing_extra
from semel.observe.logs import ContextFilter, JsonFormatter

if TYPE_CHECKING:
    from semel.observe.collector import Collector

__all__ = ["Collector", "ContextFilter", "JsonFormatter"]


def __getattr__(name: str) -> Any:
    if name != "Collector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from semel.observe.collector import Collector
    except ModuleNotFoundError:
        raise missing_extra("semel.observe.Collector", "server") from None
    return Collector
