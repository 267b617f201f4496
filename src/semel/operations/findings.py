"""What the doctor has to say, and what that means for each promise."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Status = Literal["ok", "warning", "unverified", "failed"]

_MILDEST_FIRST: tuple[Status, ...] = ("ok", "warning", "unverified", "failed")
_NEEDED_TO_SERVE = ("durability", "schema", "worker")
_NO_COMMIT_IS_LOST = ("durability", "schema", "replicas")
_PROMISES = {
    "At most once": _NO_COMMIT_IS_LOST,
    "Same key, same answer": (*_NO_COMMIT_IS_LOST, "actions"),
    "Nothing is lost": (*_NO_COMMIT_IS_LOST, "actions", "backlog", "ping"),
    "No guessing": _NO_COMMIT_IS_LOST,
}
_MOST_NAMED = 10


class Concerned(NamedTuple):
    """Some commands that a finding is about."""

    name: str  # of their action as stored, or of their lane
    commands: int
    filters: Mapping[str, str]  # of a search that finds them


@dataclass(frozen=True)
class Finding:
    topic: str
    status: Status
    text: str
    remedy: str | None = None
    concerns: Sequence[Concerned] = field(default=(), compare=False)

    @property
    def passes(self) -> bool:
        return self.status in ("ok", "warning")

    @property
    def blocks_readiness(self) -> bool:
        return not self.passes and self.topic in _NEEDED_TO_SERVE

    def as_json(self) -> dict[str, Any]:
        told = {name: getattr(self, name) for name in ("topic", "status", "text", "remedy")}
        return {**told, "blocksReadiness": self.blocks_readiness}


@dataclass(frozen=True)
class Diagnosis:
    findings: Sequence[Finding]

    @property
    def ready(self) -> bool:
        """Whether this process may be given commands."""
        return not any(finding.blocks_readiness for finding in self.findings)

    @property
    def healthy(self) -> bool:
        """Whether nothing at all has failed or gone unverified."""
        return all(finding.passes for finding in self.findings)

    @property
    def promises(self) -> dict[str, Status]:
        """Each is as bad as the worst finding that it rests on."""
        return {
            promise: max(
                (finding.status for finding in self.findings if finding.topic in topics),
                key=_MILDEST_FIRST.index,
            )
            for promise, topics in _PROMISES.items()
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "ready": self.ready,
            "healthy": self.healthy,
            "promises": [{"name": name, "status": s} for name, s in self.promises.items()],
            "findings": [finding.as_json() for finding in self.findings],
        }


def some_of(names: Iterable[str]) -> str:
    """A list that stays readable however long it is."""
    names = list(names)
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
