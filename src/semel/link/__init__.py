"""Commands to, and events from, a process that has one main loop and no ledger of its own."""

from typing import TYPE_CHECKING, Any

from semel import extras
from semel.link.bridge import Bridge, Refusal, Request
from semel.link.protocol import PROTOCOL

if TYPE_CHECKING:
    from semel.link.client import Link

__all__ = ["PROTOCOL", "Bridge", "Link", "Refusal", "Request"]

_HOMES = {"Link": ("client", "http", "aiohttp")}


def __getattr__(name: str) -> Any:
    return extras.load(__name__, name, _HOMES)
