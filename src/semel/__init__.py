"""Side effects that must not happen twice."""

from typing import TYPE_CHECKING, Any

from semel.app import App
from semel.core.answers import Cancelled, Failed, InDoubt, ResultUnavailable, StillRunning
from semel.core.command import Command
from semel.core.erasure import Erasure
from semel.core.errors import (
    Error,
    InvalidInput,
    KeyConflict,
    ShuttingDown,
    Stale,
    Unavailable,
)
from semel.core.rule import State
from semel.core.signals import DidNotHappen, Happened, Refused, Retry, Unknown
from semel.core.statement import Line, StatementReport
from semel.modules.module import Module
from semel.plans.declarations import Options
from semel.resources.model import Gone, Resource
from semel.runtime.action import Action
from semel.runtime.approval import Approval
from semel.runtime.context import Context
from semel.statements.findings import Finding
from semel.version import VERSION as __version__  # noqa: F401

if TYPE_CHECKING:
    from semel.client.client import Client as Client
    from semel.plans.model import Seconds

__all__ = [
    "Action",
    "App",
    "Approval",
    "Cancelled",
    "Command",
    "Context",
    "DidNotHappen",
    "Erasure",
    "Error",
    "Failed",
    "Finding",
    "Gone",
    "Happened",
    "InDoubt",
    "InvalidInput",
    "KeyConflict",
    "Line",
    "Module",
    "Options",
    "Refused",
    "Resource",
    "ResultUnavailable",
    "Retry",
    "Seconds",
    "ShuttingDown",
    "Stale",
    "State",
    "StatementReport",
    "StillRunning",
    "Unavailable",
    "Unknown",
]


def __getattr__(name: str) -> Any:
    # Left out of `__all__`, so that `from semel import *` needs no extra.
    if name == "Client":
        from semel.client.client import Client

        return Client
    if name == "Seconds":  # it loads pydantic
        from semel.plans.model import Seconds

        return Seconds
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
