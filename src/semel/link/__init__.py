"""Commands to, and events from, a process that has one main loop and no ledger of its own."""

import importlib.util
from typing import TYPE_CHECKING, Any

from semel.core.errors import missing_extra
from semel.link.bridge import Bridge, Refusal, Request
from semel.link.protocol import PROTOCOL

if TYPE_CHECKING:
    from semel.link.client import Link

__all__ = ["PROTOCOL", "Bridge", "Link", "Refusal", "Request"]


def __getattr__(name: str) -> Any:
    if name != "Link":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if importlib.util.find_spec("aiohttp") is None:
        raise missing_extra("semel.link.Link", "http")
    from semel.link.client import Link

    return Link
