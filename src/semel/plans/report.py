"""What a dry run found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from semel.plans.model import Plan


class Problem(NamedTuple):
    line: int
    text: str


class Asked(NamedTuple):
    budget: str
    asked: float
    cap: float


class StepFacts(NamedTuple):
    line: int
    action: str
    risk: str
    undoable: bool
    cost: dict[str, float] | None  # None if it depends on values that only a run has


@dataclass
class DryRunReport:
    _file: str
    _plan: Plan | None = None  # only if there is no problem
    problems: list[Problem] = field(default_factory=list)
    steps: list[StepFacts] = field(default_factory=list)
    budgets: list[Asked] = field(default_factory=list)
    fire_times: list[str] = field(default_factory=list)

    @property
    def destructive(self) -> list[str]:
        return sorted({step.action for step in self.steps if step.risk == "destructive"})


def checked_plan(report: DryRunReport) -> Plan | None:
    """The plan with its budgets filled in, or None if the report has problems."""
    return report._plan  # noqa: SLF001


def place(report: DryRunReport, line: int) -> str:
    return f"{report._file}:{line}"  # noqa: SLF001


def problem_lines(report: DryRunReport) -> list[str]:
    return [f"{place(report, line)}: {text}" for line, text in report.problems]


def report_as_json(report: DryRunReport) -> dict[str, Any]:
    return {
        "ok": not report.problems,
        "problems": [problem._asdict() for problem in report.problems],
        "steps": [step._asdict() for step in report.steps],
        "budgets": [budget._asdict() for budget in report.budgets],
        "fireTimes": report.fire_times,
        "destructive": report.destructive,
    }
