"""Finds attempts whose handlers will not report: overdue, or on a worker that is gone.

It only ever adds the evidence "unknown". Whether anything runs again is for the one rule to say.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import math
from collections.abc import Callable
from dataclasses import replace

from semel.core import attempts
from semel.core.attempts import NoAnswer
from semel.core.record import Record
from semel.core.rule import State
from semel.runtime.app_ledger import AppLedger
from semel.runtime.lease import Lease
from semel.store import diverged, due_checks, rows, workers
from semel.store.database import Tx
from semel.store.session import Session
from semel.store.workers import LiveAttempt

log = logging.getLogger("semel")

# Workers that died on other machines stay unproven for a day, and may be thousands. So one whose
# lease ended this long ago is looked for only this often.
_LONG_GONE_SECONDS = 60.0


def _why_no_answer(live: LiveAttempt, now: float, *, judge_leases: bool) -> NoAnswer | None:
    if live.dead_at is not None:
        return NoAnswer(f"Its worker {live.worker} died.", live.dead_at, proven=True)
    lease_end = now if live.lease_until is None else live.lease_until
    if lease_end <= now:
        gone_at = max(lease_end, live.deadline or lease_end)
        reason = f"Its worker {live.worker} stopped renewing its lease."
        return NoAnswer(reason, gone_at) if judge_leases else None
    if judge_leases and live.state == State.RUNNING and now >= (live.deadline or now + 1):
        return NoAnswer("No answer by its deadline.")
    return None


def _give_up(
    engine: AppLedger, record: Record, live: LiveAttempt, why: NoAnswer, now: float
) -> None:
    action = engine.action_of(record)
    if action is not None:
        with contextlib.suppress(Exception):  # a faulty backoff function must not stop recovery
            why = replace(why, backoff=action.declared.wait_after(record.spent, 0.0))
    attempts.give_up(record, live.attempt_id, why, action.terms if action else None, now)


async def recover_one(session: Session, engine: AppLedger, record: Record) -> None:
    live = await workers.live_attempt(session.tx, record.id)
    if live is None:
        return
    if live.dead_at is None and engine.ledger.is_proven_dead(live.worker):
        live = live._replace(dead_at=session.now)
    if no_answer := _why_no_answer(live, session.now, judge_leases=True):
        _give_up(engine, record, live, no_answer, session.now)


async def recover_live(engine: AppLedger, action: str) -> None:
    """For a tool that runs with no worker: give up one action's attempts whose workers are gone."""

    async def step(session: Session) -> None:
        where = "/*by semel_live*/ WHERE live = 1 AND app = ? AND action = ? FOR UPDATE SKIP LOCKED"
        locked = await rows.select(session.tx, where, engine.registry.name, action)
        for record in await session.adopt_all(locked):
            await recover_one(session, engine, record)

    await engine.ledger.transact(step, repeatable=True)


class Recovery:
    """Runs on the store's loop, after each heartbeat."""

    def __init__(
        self, engine: AppLedger, lease: Lease, on_stop: Callable[[Record], object]
    ) -> None:
        self._engine = engine
        self._lease = lease
        self._on_stop = on_stop
        self._others: set[str] | None = None  # as of the last pass
        self._own_versions: dict[str, int] = {}
        self._looked_for_all_at = -math.inf
        self.on_survey: Callable[[list[LiveAttempt]], object] = lambda _: None

    async def run_pass(self) -> None:
        ledger, host = self._engine.ledger, self._engine.host
        now, others, live = await ledger.read(self._survey, quick=True)
        self.on_survey(live)
        await self._look_for_stops(live)
        await self._look_for_a_deploy(set(others))
        dead = self._proven_dead(others, now)
        if not dead and not self._unanswered(live, now):
            return
        given_up = await ledger.transact(lambda session: self._act(session, dead), repeatable=True)
        for worker in dead:
            host.forget_life_lock(ledger.life_lock(worker))
        for record in given_up:
            name = ledger.policy.shown_name(record.app, record.action)
            if spans := self._engine.registry.spans:
                spans.gave_up(name, record)
            about = {"action": name, "key": record.key, "attempt": record.attempt}
            text = "%s %r attempt %d gave no answer; it is now %s"
            log.warning(text, *about.values(), record.state, extra=about)

    def _proven_dead(self, leases: dict[str, float], now: float) -> list[str]:
        since, engine = now - _LONG_GONE_SECONDS, self._engine
        if engine.host.monotonic() - self._looked_for_all_at >= _LONG_GONE_SECONDS:
            since, self._looked_for_all_at = -math.inf, engine.host.monotonic()
        recent = (worker for worker, until in leases.items() if until > since)
        return list(filter(engine.ledger.is_proven_dead, recent))

    async def _look_for_a_deploy(self, others: set[str]) -> None:
        """Give diverged workflows another pass when this worker starts, or another one has gone.

        In a rolling deploy the first of those passes may go to a worker with the old code.
        """
        engine, after = self._engine, 0
        workflows = [name for name, a in engine.by_stored_name.items() if a.terms.workflow]
        if workflows and (self._others is None or self._others - others):
            look = functools.partial(
                diverged.next_page, app=engine.registry.name, actions=workflows
            )
            while page := await engine.ledger.read(
                functools.partial(look, after=after), quick=True
            ):
                again = functools.partial(diverged.try_again, workflows=list(page.values()))
                await engine.ledger.transact(again, repeatable=True)
                after = max(page)
        self._others = others

    async def _survey(self, tx: Tx) -> tuple[float, dict[str, float], list[LiveAttempt]]:
        app = self._engine.registry.name
        others = await workers.unproven(tx, app)
        others.pop(self._lease.id, None)
        return await tx.now(), others, await workers.live_attempts(tx, app)

    def _unanswered(
        self, live: list[LiveAttempt], now: float
    ) -> list[tuple[LiveAttempt, NoAnswer]]:
        steady = self._lease.steady
        return [(a, why) for a in live if (why := _why_no_answer(a, now, judge_leases=steady))]

    async def _act(self, session: Session, dead: list[str]) -> list[Record]:
        for worker in dead:
            await workers.mark_dead(session.tx, worker, session.now)
        if dead:
            await due_checks.release_turns_of(session, self._engine.registry.name, dead)
        live = await workers.live_attempts(session.tx, self._engine.registry.name)
        unanswered = self._unanswered(live, session.now)
        # A row that someone holds is left for the next pass, so that it stalls no other.
        locked = await rows.lock_unless_held(session.tx, [one.command for one, _ in unanswered])
        found = {record.id: record for record in await session.adopt_all(locked)}
        was_running = [record for record in found.values() if record.state == State.RUNNING]
        for attempt, no_answer in unanswered:
            if attempt.command in found:
                _give_up(self._engine, found[attempt.command], attempt, no_answer, session.now)
        return [record for record in was_running if record.state != State.RUNNING]

    async def _look_for_stops(self, live: list[LiveAttempt]) -> None:
        """A cancel made in another process reaches a running attempt here."""
        own = {a.command: a.version for a in live if a.worker == self._lease.id}
        changed = [c for c, version in own.items() if self._own_versions.get(c) != version]
        if changed:
            for record in await self._engine.ledger.read(
                lambda tx: rows.by_ids(tx, changed), quick=True
            ):
                if not record.facts_text:
                    continue
                if record.facts.stop:
                    self._on_stop(record)
                if record.facts.interrupt == record.attempt:
                    del own[record.id]  # tell again, as it may not be interruptible just now
        self._own_versions = own
