"""What users' functions see of a resource."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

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
