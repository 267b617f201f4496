"""The errors that tell a caller where a command stands. Each docstring is part of the message."""

from __future__ import annotations

from typing import Any

from semel.core.command import Command, fate_of_steps, record_of
from semel.core.errors import Error
from semel.core.rule import State


class CommandError(Error):
    """The command has no result to give."""

    def __init__(self, command: Command, message: str | None = None) -> None:
        self.command = command
        what = type(self).__doc__
        if record_of(command).terms.workflow and isinstance(self, Failed | Cancelled):
            what = f"The workflow ended as {command.state}; {fate_of_steps(record_of(command))}."
        summary = f"{command.action} {command.key!r}: {what}"
        super().__init__(message or (f"{summary} {command.reason}" if command.reason else summary))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.command, str(self))


class Failed(CommandError):
    """It failed, and its effect did not happen."""


class Cancelled(CommandError):
    """It was cancelled, and its effect did not happen."""


class InDoubt(CommandError):
    """It is in doubt: its effect may have happened, so do not repeat it under a new key."""


class StillRunning(CommandError):
    """It has not finished yet; ask again with the same key."""


class ResultUnavailable(CommandError):
    """It happened, but its result is not available."""


def error_for(command: Command) -> CommandError:
    kind = {
        State.SUCCEEDED: ResultUnavailable,
        State.FAILED: Failed,
        State.CANCELLED: Cancelled,
        State.IN_DOUBT: InDoubt,
    }.get(command.state, StillRunning)
    return kind(command)
