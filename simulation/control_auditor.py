"""Holds shared limits, priorities and the budget against the ledger's changes and the target."""

from __future__ import annotations

import json
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

from semel.core.flow import digest_of
from simulation.controls import CASH, FLOOD_PRIORITY, Shared, short_period
from simulation.process import EPOCH
from simulation.truth import Try
from simulation.witness import Row

if TYPE_CHECKING:
    from simulation.world import World

_SLACK_SECONDS = 1e-5  # floats near the epoch are this coarse
_LONG_WAIT_SECONDS = 5.0
# A worker goes by what it last read, and these can make that as old as they like.
_DELAYS = ("freeze", "freeze at a write", "freeze in a handler", "stalled thread", "disk outage")
_NOTICED_SECONDS = 0.6
_MOST_STARTS_AHEAD = 9 + 8  # and one burst of the rate, which a worker begins together


class Timing(NamedTuple):
    id: str
    due_at: float | None
    priority: int
    check_deadline: float | None
    worker: str | None


def _amount(row: Row) -> int:
    return int(json.loads(row.args)["amount"])


def _held(row: Row) -> list[dict[str, Any]]:
    return [charge for charge in row.fact("charges") or () if charge["held"]]


class ControlAuditor:
    def __init__(self, world: World) -> None:
        self._world, self._fail = world, world.fail
        self._controls, self._kinds = world.scenario.controls, world.scenario.kinds
        self._timings: dict[str, Timing] = {}
        self._seen_due_at: dict[str, float] = {}  # `due_at` may be older, if a handler held it
        self._starts: dict[tuple[str, int], list[float]] = {}  # by limit and value
        self._begins: dict[tuple[str, int], tuple[float, int]] = {}  # when, and for how much
        self._held_for_the_cap: set[tuple[str, int]] = set()  # by id and amount
        self._starts_ahead: Counter[str | None] = Counter()  # by worker

    def commit(self, changes: list[tuple[Row | None, Row]]) -> None:
        if not self._controls.calls:
            return
        witness, former = self._world.witness, self._timings
        self._timings = witness.by_id(Timing, "semel_commands")
        for before, row in changes:
            if before is None or former[row.id].due_at is None:
                self._seen_due_at[row.id] = EPOCH + self._world.scheduler.now
        for before, row in changes:
            if row.action not in self._kinds or "amount" not in row.args:
                continue
            if row.state == "held" and (row.reason or "").startswith("Over budget"):
                self._held_for_the_cap.add((row.id, _amount(row)))
            if self._controls.cap and row.state == "succeeded" and _amount(row) and not _held(row):
                self._fail("budgets", f"{row} succeeded, and its cost is not charged")
            if row.attempt > (before.attempt if before else 0):
                assert row.began_at is not None
                self._begins[row.id, row.attempt] = row.began_at, _amount(row)
                self._check_limits(row, row.began_at)
                if self._controls.cap and _amount(row):
                    self._check_reserved(row)
                if before is not None:
                    self._check_priority(row, former)
                if self._controls.is_flood:
                    self._check_progress(row)
        for command, timing in self._timings.items():
            was = former[command].check_deadline if command in former else None
            if timing.check_deadline not in (None, was):
                row = witness.rows[command]
                self._check_limits(row, timing.check_deadline - self._kinds[row.action].timeout - 1)

    def _shares(self, limit: Shared, action: str, amount: int, row: Row) -> bool:
        return action in limit.actions and (limit.per is None or amount == _amount(row))

    def _check_limits(self, row: Row, at: float) -> None:
        """An attempt or a check of this command has begun."""
        for limit in (limit for limit in self._controls.limits if row.action in limit.actions):
            starts = self._starts.setdefault((limit.name, _amount(row) if limit.per else 0), [])
            starts.append(at)
            if limit.rate and sum(other > at - 1 + _SLACK_SECONDS for other in starts) > limit.rate:
                self._fail("rate", f"{row} began, past the rate of {limit.name}")
            busy = [
                other
                for other in self._world.witness.rows.values()
                if other.state == "running" or (self._timings[other.id].check_deadline or 0) > at
                if other.action in limit.actions
                if self._shares(limit, other.action, _amount(other), row)
            ]
            if limit.concurrency and len(busy) > limit.concurrency:
                self._fail("concurrency", f"{row} began, past the concurrency of {limit.name}")

    def _check_priority(self, row: Row, former: dict[str, Timing]) -> None:
        """Only between commands that no limit or budget could tell apart."""
        ours, now = former[row.id], row.began_at or 0.0
        for other in self._world.witness.rows.values():
            theirs = self._timings[other.id]
            if (other.action, other.args) != (row.action, row.args) or theirs.due_at is None:
                continue
            waited = now - max(theirs.due_at, self._seen_due_at[other.id])
            is_owed = now - (ours.due_at or now) >= _LONG_WAIT_SECONDS
            if theirs.priority > ours.priority and waited > _NOTICED_SECONDS and not is_owed:
                if not any(self._world.faults.struck[fault] for fault in _DELAYS):
                    self._fail("priority", f"{row} began before {other}, whose priority is higher")

    def _check_progress(self, row: Row) -> None:
        """In a flood of one priority, all others are lower."""
        ours, long_ago = self._timings[row.id], (row.began_at or 0.0) - _LONG_WAIT_SECONDS
        if ours.priority < FLOOD_PRIORITY:
            self._starts_ahead.clear()
            return
        for other in self._world.witness.rows.values():
            theirs = self._timings[other.id]
            if (other.action, other.args) == (row.action, row.args) and theirs.due_at is not None:
                if theirs.priority < ours.priority and theirs.due_at < long_ago - _NOTICED_SECONDS:
                    self._starts_ahead[ours.worker] += 1
                    break
        if self._starts_ahead[ours.worker] > _MOST_STARTS_AHEAD:
            self._fail("priority", f"{row} began, and lower priorities make no progress")

    def _account(self, began_at: float, amount: int) -> tuple[float, int]:
        cap = self._controls.cap
        assert cap is not None
        return short_period(began_at, cap.every, None).start, amount if cap.per else 0

    def _check_reserved(self, row: Row) -> None:
        assert self._controls.cap is not None
        period, value = self._account(row.began_at or 0.0, _amount(row))
        ours = [c for c in _held(row) if c["period"] == period and row.attempt in c["attempts"]]
        may_share = self._kinds[row.action].window and not row.fact("forced")
        if not ours or (len(ours[0]["attempts"]) > 1 and not may_share):
            self._fail("budgets", f"{row} began, and its cost is not reserved: {_held(row)}")
        digest = digest_of(str(value)) if value else ""
        witness, of_ours = self._world.witness, f"period = {period} AND value = '{digest}'"
        used = sum(
            float(n) for (n,) in witness.select(("used",), f"semel_spending WHERE {of_ours}")
        )
        was_let = any(command == row.id for command, _ in self._held_for_the_cap)
        was_let = was_let and self._world.story(row.action, row.key).count("approve")
        # In one commit, it may have been followed by another that a person let pass the cap.
        alone = sum(other.began_at == row.began_at for other in witness.rows.values()) == 1
        is_excused = was_let or (self._held_for_the_cap and not alone)
        if used > self._controls.cap.cap and not is_excused and len(ours[0]["attempts"]) == 1:
            self._fail("budgets", f"{row} began, and {used:g} are used, which is past the cap")

    def _counts(self, attempt: Try) -> bool:
        """Not if a person wrongly said that it did not happen, or let it pass the cap."""
        story = attempt.story
        row = self._world.witness.by_key[story.action, story.key]
        was_let = (row.id, attempt.amount) in self._held_for_the_cap and story.count("approve")
        return bool(attempt.amount) and not (was_let or story.ruled_out(attempt.number))

    def effect(self, attempt: Try) -> None:
        if self._controls.cap is None:
            return
        spent: Counter[tuple[float, int]] = Counter()
        for story in self._world.stories.values():
            for each, _ in story.effects:
                if self._counts(each):
                    row = self._world.witness.by_key[story.action, story.key]
                    spent[self._account(*self._begins[row.id, each.number])] += each.amount
        if max(spent.values(), default=0) > self._controls.cap.cap:
            self._fail("budgets", f"{attempt} took the target past the cap: {dict(spent)}")

    def close(self) -> None:
        """All has settled, so the totals hold what happened, and nothing of what did not."""
        if self._controls.cap is None:
            return
        witness, least, most = self._world.witness, 0, 0
        for row in witness.rows.values():
            amounts = [amount for (of, _), (_, amount) in self._begins.items() if of == row.id]
            if row.state == "succeeded" and amounts:
                least, most = least + min(amounts), most + sum(amounts)
        totals = witness.select(("used",), f"semel_spending WHERE budget = '{CASH}'")
        if not least <= (used := sum(float(used) for (used,) in totals)) <= most:
            self._fail("budgets", f"{used:g} are used, and what happened cost {least} to {most}")
