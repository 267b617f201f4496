"""The words of an alert. It names actions and counts, and nothing that callers supplied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

DEFAULT_LINK = "http://127.0.0.1:8000"  # where `semel serve` listens unless it is told otherwise
_NAMES_SHOWN = 5


class Need(NamedTuple):
    """One thing that waits for a person."""

    kind: str
    subject: str  # tells it from all others of its kind, and from the last time that it did
    name: str  # of its action, budget or schedule
    weight: int = 1
    page: str | None = None  # of the console, if it has one of its own


# For one, and for several.
KINDS = {
    "doubts": ("command is in doubt", "commands are in doubt"),
    "conflicts": ("command has conflicting evidence", "commands have conflicting evidence"),
    "approvals": ("command waits for approval", "commands wait for approval"),
    "diverged": ("workflow is parked for a person", "workflows are parked for a person"),
    "undos": ("undo has failed", "undos have failed"),
    "letters": ("message could not be handled", "messages could not be handled"),
    "runs": ("run of a plan is paused", "runs of plans are paused"),
    "reverts": ("resource could not be taken down", "resources could not be taken down"),
    "actions": ("action is paused", "actions are paused"),
    "budgets": ("budget is spent", "budgets are spent"),
    "ticks": ("scheduled tick was skipped or missed", "scheduled ticks were skipped or missed"),
    "findings": ("finding of a statement is open", "findings of statements are open"),
}


def compose(app: str, needs: Sequence[Need], link: str) -> tuple[str, str]:
    """The title and the body."""
    by_kind = {kind: found for kind in KINDS if (found := [n for n in needs if n.kind == kind])}
    lines = []
    for kind, found in by_kind.items():
        names: Counter[str] = Counter()
        for need in found:
            names[need.name] += need.weight
        shown = [
            f"{n} ({c:,})" if len(names) > 1 else n for n, c in names.most_common(_NAMES_SHOWN)
        ]
        more = " and others" * (len(names) > _NAMES_SHOWN)
        listed = f": {', '.join(shown)}{more}" if any(names) else ""
        lines.append(f"{names.total():,} {KINDS[kind][names.total() > 1]}{listed}")
    title = lines[0].partition(":")[0] if len(lines) == 1 else "several things need a person"
    page = needs[0].page if len(needs) == 1 else None
    return f"{app}: {title}", "\n".join([*lines, f"{link.rstrip('/')}/console/{page or ''}"])
