"""Readings as Prometheus metrics."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from prometheus_client import Metric, registry

from semel.app import binding_of
from semel.core.errors import InvalidInput
from semel.core.rule import FINISHED
from semel.operations import ledgers
from semel.operations.meter import SECONDS, Meter, Reading, Series
from semel.operations.usage import most_used
from semel.runtime.engine import Engine
from semel.statements.findings import KINDS

if TYPE_CHECKING:
    from semel.app import App

_WRITES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
_METRICS = {
    "commands_finished": ("counter", "Commands that succeeded, failed or were cancelled."),
    "attempts": ("counter", "Attempts begun."),
    "attempts_unknown": ("counter", "Attempts that ended with an unknown outcome."),
    "command_duration_seconds": ("histogram", "From a command's acceptance to its finish."),
    "attempt_duration_seconds": ("histogram", "From begin to outcome, of attempts that succeeded."),
    "in_doubt_commands": ("gauge", "Commands in doubt, unless their action ignores doubt."),
    "in_doubt_oldest_age_seconds": ("gauge", "Since the oldest one's latest attempt began."),
    "held_commands": ("gauge", "Commands that await approval."),
    "held_oldest_age_seconds": ("gauge", "How long the oldest has awaited approval."),
    "backlog_commands": ("gauge", "Commands that are due and have not begun."),
    "backlog_oldest_age_seconds": ("gauge", "How long the oldest has been due."),
    "delayed_commands": ("gauge", "Commands that wait out a delay or a backoff."),
    "running_commands": ("gauge", "Commands with an attempt under way."),
    "conflicting_commands": ("gauge", "Commands whose evidence contradicts a decision."),
    "statement_findings": ("gauge", "What statements have left for a person, until dismissed."),
    "lane_queued_commands": ("gauge", "Commands behind another in their lane."),
    "budget_cap": ("gauge", "The budget's cap."),
    "budget_used": ("gauge", "What is used of the cap in this period. With per=, the most used."),
    "budget_spent": ("gauge", "1 while the budget is spent. With per=, how many values are."),
    "budget_waiting_commands": ("gauge", "Commands that wait for the cap to renew."),
    "action_paused": ("gauge", "1 while the action is paused."),
    "action_workers": ("gauge", "Live workers that serve the action."),
    "workers": ("gauge", "Workers that hold their lease."),
    "worker_slots": ("gauge", "The concurrency of all active workers."),
    "commit_batch_size": ("histogram", "Writes in each group commit of this process."),
}
# For each of a reading's groups, the gauges of its size and of its oldest member's age.
_GAUGES = {
    "in_doubt": ("in_doubt_commands", "in_doubt_oldest_age_seconds"),
    "held": ("held_commands", "held_oldest_age_seconds"),
    "due": ("backlog_commands", "backlog_oldest_age_seconds"),
    "later": ("delayed_commands", None),
    "running": ("running_commands", None),
    "conflicts": ("conflicting_commands", None),
}


class Collector(registry.Collector):
    """The metrics of one or more apps, to register with `prometheus_client`."""

    def __init__(self, *apps: App) -> None:
        if not apps or len({app.name for app in apps}) < len(apps):
            raise InvalidInput("a Collector takes one or more apps, each with a name of its own")
        self._meters = [Meter(binding_of(app)) for app in apps]

    def describe(self) -> Iterable[Metric]:
        """Without this, registering would open the ledger."""
        return Page().collect()

    def collect(self) -> Iterable[Metric]:
        page = Page()
        for meter in self._meters:
            page.add(*meter.binding.block_on(meter.read()))
        return page.collect()


class Page(registry.Collector):
    """The answer to one scrape."""

    def __init__(self) -> None:
        self._families = {
            name: Metric(f"semel_{name}", words, kind) for name, (kind, words) in _METRICS.items()
        }

    def collect(self) -> Iterable[Metric]:
        return self._families.values()

    def add(self, engine: Engine, reading: Reading) -> None:
        app = engine.registry.name
        groups = {kind: {g.action: g for g in found} for kind, found in reading.groups.items()}
        # An action that has had no command gets zeros, so that its first one shows as a rise.
        actions = {engine.stored_name(name) for name in engine.registry.public()}
        actions.update(*groups.values(), (series.action for series in reading.counts))
        actions.update(action for owner, action in reading.policy.paused if owner == app)
        for action in sorted(actions):
            labels = {"app": app, "action": reading.policy.shown_name(app, action)}
            self._add_counters(reading, action, labels)
            for kind, (size, age) in _GAUGES.items():
                group = groups[kind].get(action)
                self._put(size, labels, group.commands if group else 0)
                if age is not None:
                    self._put(age, labels, max(0.0, reading.now - group.oldest) if group else 0)
            self._put("action_paused", labels, (app, action) in reading.policy.paused)
            self._put("action_workers", labels, sum(w.serves(action) for w in reading.workers))
        findings = {(action, kind): count for _, action, kind, count in reading.findings}
        for action in sorted(actions.union(action for action, _ in findings)):
            labels = {"app": app, "action": reading.policy.shown_name(app, action)}
            for kind in KINDS:
                count = findings.get((action, kind), 0)
                self._put("statement_findings", {**labels, "kind": kind}, count)
        self._put("lane_queued_commands", {"app": app}, reading.queued_in_lanes)
        for found in reading.budgets:
            labels = {"app": app, "budget": found.budget.name}
            self._put("budget_cap", labels, float(found.budget.cap or 0))
            self._put("budget_used", labels, most_used(found))
            self._put("budget_spent", labels, found.spent)
            self._put("budget_waiting_commands", labels, found.waiting)
        self._add_workers(reading, {"app": app})
        self._add_commits(ledgers.commits_by_size(engine), {"app": app})

    def _add_counters(self, reading: Reading, action: str, labels: dict[str, str]) -> None:
        def count(metric: str, part: str | float | None = None) -> int:
            return reading.counts[Series(metric, action, part)]

        for state in sorted(state.value for state in FINISHED):
            finished = count("finished", state)
            self._put("commands_finished", {**labels, "state": state}, finished, "_total")
        self._put("attempts", labels, count("began"), "_total")
        self._put("attempts_unknown", labels, count("unknown"), "_total")
        for metric in ("command", "attempt"):
            buckets = [(bound, count(metric, bound)) for bound in (*SECONDS, math.inf)]
            seconds = count(metric, "sum") / 1e6
            self._put_histogram(f"{metric}_duration_seconds", labels, buckets, seconds)

    def _add_workers(self, reading: Reading, labels: dict[str, str]) -> None:
        alive = [worker for worker in reading.workers if worker.alive]
        states = Counter(worker.state for worker in alive)
        for state in ("active", "leaving"):
            self._put("workers", {**labels, "state": state}, states[state])
        self._put("worker_slots", labels, sum(w.capacity for w in alive if w.state == "active"))

    def _add_commits(self, by_size: dict[int, int], labels: dict[str, str]) -> None:
        buckets = [
            (bound, sum(commits for size, commits in by_size.items() if 0 < size <= bound))
            for bound in (*_WRITES, math.inf)
        ]
        writes = sum(size * commits for size, commits in by_size.items())
        self._put_histogram("commit_batch_size", labels, buckets, writes)

    def _put(self, name: str, labels: dict[str, str], value: float, suffix: str = "") -> None:
        self._families[name].add_sample(f"semel_{name}{suffix}", labels, float(value))

    def _put_histogram(
        self, name: str, labels: dict[str, str], buckets: Sequence[tuple[float, int]], total: float
    ) -> None:
        for bound, count in buckets:
            at_most = "+Inf" if bound == math.inf else str(float(bound))
            self._put(name, {**labels, "le": at_most}, count, "_bucket")
        self._put(name, labels, buckets[-1][1], "_count")
        self._put(name, labels, total, "_sum")
