"""Clients for use inside actions, which sort every failure into *nothing* or *unknown*."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from semel.core.errors import missing_extra
from semel.core.signals import Unsettled as Unsettled

if TYPE_CHECKING:
    from semel.connectors.http import Http as Http
    from semel.connectors.mcp import Mcp as Mcp
    from semel.connectors.proxy import Proxy as Proxy
    from semel.connectors.response import Response as Response
    from semel.connectors.smtp import Delivery as Delivery
    from semel.connectors.smtp import Smtp as Smtp
    from semel.connectors.telegram import Telegram as Telegram

# Each name's module, the library that it needs, and the extra that brings it.
_HOMES = {
    "Http": ("http", "aiohttp", "http"),
    "Response": ("response", None, ""),
    "Smtp": ("smtp", "aiosmtplib", "smtp"),
    "Delivery": ("smtp", "aiosmtplib", "smtp"),
    "Mcp": ("mcp", "mcp", "mcp"),
    "Proxy": ("proxy", None, ""),
    "Telegram": ("telegram", "aiohttp", "http"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, library, extra = _HOMES[name]
    if library and importlib.util.find_spec(library) is None:
        raise missing_extra(f"semel.connectors.{name}", extra)
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
