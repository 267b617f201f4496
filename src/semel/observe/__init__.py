"""Metrics and logs. Traces need no name: they begin when a tracer provider is set."""

from typing import TYPE_CHECKING, Any

from semel import extras
from semel.observe.logs import ContextFilter, JsonFormatter

if TYPE_CHECKING:
    from semel.observe.collector import Collector

__all__ = ["Collector", "ContextFilter", "JsonFormatter"]

_HOMES = {"Collector": ("collector", "server", "prometheus_client")}


def __getattr__(name: str) -> Any:
    return extras.load(__name__, name, _HOMES)
