"""What users' functions see of a resource, and what resources need of the runs that own them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from semel.kernel import Session, Tx

REVERT_PREFIX = "semel.revert."
RECONCILE_PREFIX = "semel.reconcile."


@dataclass(frozen=True)
class Resource:
    """Something that a command created at a target, as `ctx.track` recorded it."""

    id: str
    ref: str
    stamp: str | None
    payload: dict[str, Any] = field(compare=False, repr=False)
    run: str | None


@dataclass(frozen=True)
class Gone:
    """A revert's answer: the target had already lost the resource, so it is orphaned."""


class Owner(NamedTuple):
    id: str
    actor: str
    is_torn_down: bool


class Owners(Protocol):
    """Every writer locks a resource's owner before the resource."""

    async def lock(self, tx: Tx, run: str | None) -> Owner | None: ...

    async def lock_for_command(self, tx: Tx, command: str) -> Owner | None:
        """The owner of whatever this command tracks."""

    async def tell(self, session: Session, owner: Owner, line: str, *, news: bool = False) -> None:
        """Add to a locked owner's log. With `news`, its teardown looks at its resources again."""
