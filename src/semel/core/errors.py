"""What a caller can be told instead of a result. A class's docstring is its default message."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING


class Error(Exception):
    """semel could not give a result."""

    def __init__(self, message: str | None = None) -> None:
        super().__init__(message or type(self).__doc__)


class KeyConflict(Error):
    """This key was already used with other arguments."""

    def __init__(self, message: str | None = None, arguments: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.arguments = tuple(arguments)


class InvalidInput(Error, ValueError):
    """The input is not valid; nothing was changed."""


class NotFound(InvalidInput):
    """The ledger holds no such thing."""


class NotAllowed(InvalidInput):
    """The command's state does not allow this decision."""


class Stale(Error):
    """The command has changed since it was read; look at it again."""


class ShuttingDown(Error):
    """semel is shutting down and takes no more writes; repeat with the same key elsewhere."""


class Unavailable(Error):
    """The ledger did not answer; repeat with the same key."""


def missing_extra(feature: str, extra: str) -> InvalidInput:
    return InvalidInput(f"{feature} needs the '{extra}' extra: pip install 'semel[{extra}]'")


def no_such_command(command: str) -> NotFound:
    return NotFound(f"there is no command with the id {command!r:.80}")


if not TYPE_CHECKING:  # or mypy would accept any name from this module

    def __getattr__(name):
        """Errors that an older release pickled, as a task queue does, name this module."""
        if name in ("Cancelled", "Failed", "InDoubt", "ResultUnavailable", "StillRunning"):
            return getattr(importlib.import_module("semel.core.answers"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
