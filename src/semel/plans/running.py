"""One pass of a run: take it as far through its plan as it can go, and say what it waits for."""

from __future__ import annotations

import json
from typing import Any

from semel import kernel
from semel.core import amounts, attempts, identity
from semel.core.decisions import Signature
from semel.core.durations import spoken_in_full
from semel.core.errors import InvalidInput, NotAllowed
from semel.core.limits import cut_reason
from semel.core.parking import Wait, park_until
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, State
from semel.core.signals import Refused, Retry
from semel.kernel import AppLedger, Attempt, Definition, Request, Session, cron, journal
from semel.plans.extension import STEP
from semel.plans.model import ON_FAILURE_BY_RISK, Phase, Step
from semel.plans.run import ReachedStep, Run, begin, close, completion, locked, stop_steps
from semel.plans.scope import Scope, action_named
from semel.plans.substitution import substituted
from semel.plans.tables import plans, runs

# In a rolling deploy, another worker may have the action that this one lacks.
_LACKING_SECONDS = 60.0


async def one_pass(attempt: Attempt, run_id: str, name: str | None) -> str:
    async def job(session: Session) -> Run:
        if name and not attempt.record.facts.silent:  # only a skipped tick's workflow fires hooks
            await _begin_late(session, attempt.record, name)
        async with locked(session, attempt.record.app, run_id) as run:
            # Lock the steps before their workflow, as a finishing step does, to avoid a deadlock.
            await session.load(
                e.command for e in run.entries.values() if e.command and not e.outcome
            )
            workflow = await session.get(run_id)
            if attempts.may_go_on(workflow, attempt.id) and run.row.ended_at is None:
                if wait := await _Pass(session, attempt.app, run, workflow).advance():
                    run.row.reason = cut_reason(wait.why)
                    park_until(workflow, attempt.id, wait, session.now)
        return run

    row = (await attempt.ledger.transact(job, repeatable=True)).row
    if row.ended_at is None:
        raise Retry(row.reason or "", after=0)  # ignored if the job has parked the workflow
    if row.state != "completed":
        raise Refused(row.reason or "", code=row.state)
    return "completed" if row.reason == completion({}) else row.reason or ""


async def _begin_late(session: Session, workflow: Record, name: str) -> None:
    """A skipped tick left only the workflow, and a person has retried it."""
    plan = await plans.lock(session.tx, workflow.app, name)
    if not await runs.get(session.tx, workflow.id):
        if plan is None or plan.retired:
            raise NotAllowed(f"the plan {name} is retired")
        await begin(session, plan, workflow.id, "by a retry of a tick that was skipped")


async def skip(session: Session, engine: AppLedger, run: Run, name: str, by: Signature) -> None:
    entry = run.entries.setdefault(name, ReachedStep())
    entry.outcome = "skipped"
    for record in (await session.load(filter(None, [entry.command]))).values():
        if not record.settled and record.terms.workflow:
            await kernel.cancel(session, engine, record.id, by)
        close([record], by, session.now)


class _Pass:
    def __init__(self, session: Session, engine: AppLedger, run: Run, workflow: Record) -> None:
        self.session, self.engine, self.run, self.workflow = session, engine, run, workflow
        self.row, self.now = run.row, session.now

    async def advance(self) -> Wait | None:
        """Go as far as possible. Returns what to wait for, or None once the run has ended."""
        row, phases = self.row, self.run.plan.phases
        row.state, row.lacking = "paused" if row.paused else "running", None
        while True:
            wait = None if row.phase < 0 else await self._advance_phase(phases[row.phase])
            if row.ended_at is not None:
                await stop_steps(self.session, self.run)
                return None
            if row.paused:
                return Wait("Paused, until it is resumed.", wait.on if wait else ())
            if wait is not None:
                return wait
            if row.phase + 1 == len(phases):
                self.run.end("completed", completion(self.run.entries), self.now)
                return None
            await self._enter(phases[row.phase + 1])

    async def _enter(self, phase: Phase) -> None:
        row, until = self.row, phase.until
        row.phase += 1
        row.until_at = row.awaits = row.awaits_where = None
        self.run.log(f"Phase {phase.name} began.")
        if until is not None and until.event is not None:
            try:
                where = substituted(until.where, (await self._scope(until.where)).values())
            except InvalidInput as error:
                self.run.end("aborted", f"Aborted: in the phase {phase.name}, {error}.", self.now)
            else:
                row.awaits, row.awaits_where = until.event, json.dumps(where)

    async def _advance_phase(self, phase: Phase) -> Wait | None:
        """What the phase still waits for, if anything."""
        waits: list[Wait] = []
        for name, step in phase.named_steps().items():
            if self.row.ended_at is not None or (waits and not phase.parallel):
                break
            if wait := await self._advance_step(name, step):
                waits.append(wait)
        if waits or self.row.ended_at is not None:
            timed = next((wait.seconds for wait in waits if wait.seconds), None)
            awaited = [record for wait in waits for record in wait.on]
            return Wait(" ".join(wait.why for wait in waits), awaited, timed)
        return await self._until(phase)

    async def _until(self, phase: Phase) -> Wait | None:
        run, row, until = self.run, self.row, phase.until
        if until is None or phase.name in run.events:
            return None
        span, signal = (until.timeout, run.until) if until.event else (until.after, None)
        question = journal.Question(run.until, date=row.until_at, signal=signal)
        question.seconds = span if row.until_at is None else None
        await journal.ask(self.session, [(self.workflow, question)])
        if (answer := question.answer) is not None:
            if answer.value is not None:
                run.events[phase.name] = answer.value[:2]
            elif until.event:
                within = spoken_in_full(span or 0)
                run.log_once("timeout", phase.name, f"No {until.event} came within {within}.")
            row.awaits = row.awaits_where = None
            return None
        ends_at, what = question.ends_at, f" for {until.event}" if until.event else ""
        why = f"Waiting{what}{'' if ends_at is None else f' until {cron.spelled(ends_at)}'}."
        run.log_once("until", phase.name, why)
        return Wait(why, (), ends_at and ends_at - self.now, [signal] if signal else ())

    async def _advance_step(self, name: str, step: Step) -> Wait | None:
        run, label = self.run, f"Step {name} ({step.action})"
        if name not in run.entries:
            if self.row.paused:
                return Wait("")
            if (action := action_named(self.engine.registry, step.action)) is None:
                self.row.lacking = step.action
                why = f"{label} waits: the app no longer has that action. It goes on once it does."
                run.log_once(f"step {name}", "lacking", why)
                return Wait(why, seconds=_LACKING_SECONDS)
            run.entries[name] = await self._accept(name, step, action)
        entry = run.entries[name]
        if entry.outcome is not None:
            return None
        record = None if entry.command is None else await self.session.get(entry.command)
        policy = step.on_failure or ON_FAILURE_BY_RISK[entry.risk]
        if record is None:
            trouble = f"{label} could not start: {entry.problem}"
        elif record.state == State.SUCCEEDED:
            entry.outcome = "succeeded"
            run.log(f"{label} succeeded.")
            return None
        elif record.state == State.IN_DOUBT:
            trouble = f"{label} is in doubt: {record.reason}"
            policy = "skip" if entry.risk == "notify" else "pause"
        elif record.state in DID_NOT_HAPPEN:
            trouble = f"{label} did not happen: {record.reason}"
        else:
            return Wait(f"{label} is under way.", [record])
        return await self._apply_failure_policy(name, trouble.rstrip(".") + ".", policy, record)

    async def _apply_failure_policy(
        self, name: str, trouble: str, policy: str, record: Record | None
    ) -> Wait | None:
        if policy == "abort":
            self.run.end("aborted", f"Aborted. {trouble}", self.now)
        elif policy == "skip":
            self.run.log(f"{trouble} The run goes on without it.")
            if record is not None:
                self.run.entries[name].problem = cut_reason(record.reason or "")
            await skip(self.session, self.engine, self.run, name, Signature(self.run.actor))
        else:
            self.row.state = "paused"
            occasion = record and (record.attempt, record.state)
            self.run.log_once(f"step {name}", occasion, f"{trouble} Paused for a decision.")
            return Wait(trouble, [record] if record else [])
        return None

    async def _accept(self, name: str, step: Step, action: Definition) -> ReachedStep:
        risk, scope = action.declared.risk, await self._scope(step.args)
        key = identity.child_key(self.workflow.action, self.workflow.key, name)
        request = Request(action, key, actor=self.run.actor)
        request.door, request.caps = {STEP: name}, runs.caps(self.row.id, self.run.plan.budgets)
        payload = None
        try:
            draft = request.draft(self.engine, payload := scope.arguments(step, action))
            draft.parent = self.workflow.id
            (record,) = await self.session.accept([draft])
        except InvalidInput as error:
            return ReachedStep(risk=risk, problem=cut_reason(scope.scrubbed(str(error), payload)))
        cost = draft.price.amounts if draft.price else {}
        return ReachedStep(record.id, {name: amounts.plain(cost[name]) for name in cost}, risk)

    async def _scope(self, value: Any) -> Scope:
        return await Scope.read(self.session.tx, self.engine.registry, self.run, value)
