"""Clients for use inside actions, which sort every failure into *nothing* or *unknown*."""

from typing import TYPE_CHECKING, Any

from semel import extras
from semel.core.signals import Unsettled

if TYPE_CHECKING:
    from semel.connectors.http import Http
    from semel.connectors.mcp import Mcp
    from semel.connectors.proxy import Proxy
    from semel.connectors.response import Response
    from semel.connectors.smtp import Delivery, Smtp
    from semel.connectors.telegram import Telegram

__all__ = ["Delivery", "Http", "Mcp", "Proxy", "Response", "Smtp", "Telegram", "Unsettled"]

_HOMES = {
    "Delivery": ("smtp", "smtp", "aiosmtplib"),
    "Http": ("http", "http", "aiohttp"),
    "Mcp": ("mcp", "mcp", "mcp"),
    "Proxy": ("proxy",),
    "Response": ("response",),
    "Smtp": ("smtp", "smtp", "aiosmtplib"),
    "Telegram": ("telegram", "http", "aiohttp"),
}


def __getattr__(name: str) -> Any:
    return extras.load(__name__, name, _HOMES)
