"""Which commands of an action wait for people's approval, and for how many people's."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from semel.core.errors import InvalidInput
from semel.core.limits import APPROVERS, checked_count
from semel.core.spelling import no_such
from semel.runtime.invoke import is_async

log = logging.getLogger("semel")


@dataclass(frozen=True, kw_only=True)
class Approval:
    """Holds a command until that many different named people, other than its requester, approve.

    `when` takes any of the action's arguments by name. Without it, every command is held.
    """

    when: Callable[..., object] | None = None
    people: int = 1

    def __post_init__(self) -> None:
        checked_count(self.people, "Approval: people", APPROVERS)
        if self.when is not None and (not callable(self.when) or is_async(self.when)):
            raise InvalidInput(
                f"Approval: when must be a plain function of the arguments, not {self.when!r:.80}"
            )


def checked_approval(action: str, given: object) -> bool | Approval:
    if isinstance(given, Approval):
        return given
    if given is None or (isinstance(given, int) and given in (0, 1)):
        return bool(given)
    advice = ""
    if isinstance(given, int) and given > 0:
        advice = f"; write semel.Approval(people={given})"
    elif callable(given) and given is not Approval:
        advice = "; write semel.Approval(when=...)"
    raise InvalidInput(
        f"{action}: approval must be True, False or a semel.Approval(), not {given!r:.80}{advice}"
    )


class Condition:
    """An approval's `when`, fitted to an action's parameters."""

    def __init__(self, action: str, when: Callable[..., object], known: Collection[str]) -> None:
        self._action, self._when = action, when
        self._names: list[str] = []
        for parameter in inspect.signature(when).parameters.values():
            by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if parameter.kind == parameter.VAR_KEYWORD:
                self._names = list(known)
            elif by_name and parameter.name in known:
                self._names.append(parameter.name)
            elif not by_name:
                raise InvalidInput(f"{action}: the approval's when must take arguments by name")
            elif parameter.default is parameter.empty:
                cause = no_such("argument", parameter.name, known)
                raise InvalidInput(f"{action}: the approval's when: {cause}")

    def __call__(self, values: Mapping[str, Any]) -> bool:
        """If it cannot tell, a person must."""
        try:
            return bool(self._when(**{name: values[name] for name in self._names}))
        except Exception as error:  # its text may quote a secret argument, so it is not logged
            text = "%s: the approval's when raised %s, so the command is held"
            log.error(text, self._action, type(error).__name__, extra={"action": self._action})
            return True
