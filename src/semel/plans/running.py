"""One pass of a run: take it as far through its plan as it can go, and say what it waits for."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from semel import kernel
from semel.core import attempts, identity
from semel.core.decisions import Signature
from semel.core.durations import spoken
from semel.core.errors import InvalidInput, NotAllowed
from semel.core.limits import cut_reason
from semel.core.payload import Payload, is_lost, joined, masked, scrubbed, split, values_at
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, State
from semel.core.signals import Refused, Retry
from semel.kernel import AppLedger, Attempt, Definition, Request, Session, cron
from semel.plans import costs
from semel.plans.allowance import ALLOWANCE
from semel.plans.declarations import declarations_of
from semel.plans.extension import STEP
from semel.plans.model import ON_FAILURE_BY_RISK, Phase, Step
from semel.plans.run import (
    ReachedStep,
    Run,
    Wait,
    begin,
    close,
    completion,
    locked,
    stop_steps,
    wake,
)
from semel.plans.substitution import references, substituted, with_objects
from semel.plans.tables import plans, runs

# In a rolling deploy, another worker may have the action that this one lacks.
_LACKING_SECONDS = 60.0

_Results = dict[str, tuple[str, Any]]  # by step: the text of its result, and where its secrets are


async def one_pass(attempt: Attempt, run_id: str, name: str | None) -> str:
    async def job(session: Session) -> Run:
        if name and not await runs.get(session.tx, run_id):
            await _begin_late(session, attempt.record, name)
        async with locked(session, attempt.record.app, run_id) as run:
            # Lock the steps before their workflow, as a finishing step does, to avoid a deadlock.
            await session.load(
                e.command for e in run.entries.values() if e.command and not e.outcome
            )
            workflow = await session.get(run_id)
            may_act = attempts.is_current(workflow, attempt.id) and not workflow.facts.stop
            if may_act and run.row.ended_at is None:
                if wait := await _Pass(session, attempt.app, run, workflow).advance():
                    run.row.reason = cut_reason(wait.why)
                    wait.park(workflow, attempt.id, session.now)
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
    if plan is None or plan.retired:
        raise NotAllowed(f"the plan {name} is retired")
    if not await runs.get(session.tx, workflow.id):
        await begin(session, plan, workflow.id, "by a retry of a tick that was skipped")


async def wake_runs_lacking_actions(engine: AppLedger) -> None:
    async def job(session: Session) -> None:
        app, actions = engine.registry.name, list(engine.registry.actions)
        for run_id in await runs.lacking_one_of(session.tx, app, actions):
            await wake(session, run_id)

    await engine.ledger.transact(job, repeatable=True)


async def skip(session: Session, engine: AppLedger, run: Run, name: str, by: Signature) -> None:
    entry = run.entries.setdefault(name, ReachedStep())
    entry.outcome = "skipped"
    for record in (await session.load(filter(None, [entry.command]))).values():
        if not record.settled and record.terms.workflow:
            await kernel.cancel(session, engine, record.id, by)
        close([record], by, session.now)


def _evaluates_to(value: Any, written: Any, scope: dict[str, Any]) -> bool:
    try:
        return bool(substituted(written, scope) == value)
    except InvalidInput:  # the reference leads into a masked list or mapping
        return False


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
                where = substituted(until.where, self._scope(await self._results(until.where)))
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
        return self._until(phase)

    def _until(self, phase: Phase) -> Wait | None:
        row, until = self.row, phase.until
        if until is None or phase.name in self.run.events:
            return None
        span = until.timeout if until.event else until.after
        if span is not None and row.until_at is None:
            row.until_at = self.now + span
        if span is not None and row.until_at is not None and self.now >= row.until_at:
            if until.event and row.awaits:
                self.run.log(f"No {until.event} came within {spoken(span)}.")
            row.awaits = row.awaits_where = None
            return None
        what = f" for {until.event}" if until.event else ""
        when = "" if row.until_at is None else f" until {cron.spelled(row.until_at)}"
        self.run.log_once("until", phase.name, why := f"Waiting{what}{when}.")
        return Wait(why, seconds=None if row.until_at is None else row.until_at - self.now)

    async def _advance_step(self, name: str, step: Step) -> Wait | None:
        run, label = self.run, f"Step {name} ({step.action})"
        if name not in run.entries:
            if self.row.paused:
                return Wait("")
            if (action := self._action(step.action)) is None:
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

    def _action(self, name: str) -> Definition | None:
        known = self.engine.registry.public()
        return known.get(name) or next((a for a in known.values() if a.renamed_from == name), None)

    async def _accept(self, name: str, step: Step, action: Definition) -> ReachedStep:
        risk, results = action.declared.risk, await self._results(step.args)
        may_be_quoted = [*results.values(), *self.run.events.values()]
        try:
            payload, values = self._arguments(step, action, results)
            may_be_quoted.insert(0, payload[:2])
            cost = costs.cost_of(action, values)
            await self._require_budget(cost)
        except InvalidInput as error:
            problem = str(error)
            for text, secrets in may_be_quoted:
                problem = scrubbed(problem, text, secrets)
            return ReachedStep(risk=risk, problem=cut_reason(problem))
        key = identity.child_key(self.workflow.action, self.workflow.key, name)
        request = Request(action, key, actor=self.run.actor)
        request.door = {STEP: name, ALLOWANCE: cost} if action.terms.workflow else {STEP: name}
        draft = request.draft(self.engine, payload)
        draft.parent = self.workflow.id
        (record,) = await self.session.accept([draft])
        return ReachedStep(record.id, cost, risk)

    def _arguments(self, step: Step, action: Definition, results: _Results) -> tuple[Payload, Any]:
        args = substituted(step.args, self._scope(results))
        made = with_objects(step.args, args, self._objects(results))
        payload, values = action.codec.encode_json_args(json.dumps(args), made)
        # An argument that a secret is substituted into must be masked as a secret itself.
        shown = self._scope(results, masking=True)
        with_secrets = [
            name for name in args if not _evaluates_to(args[name], step.args[name], shown)
        ]
        if not with_secrets:
            return payload, values
        own = [path for path in payload.secrets if path[0] not in with_secrets]
        # An error may quote the secret alone, without the text that it was put into.
        sources = [*results.values(), *self.run.events.values()]
        used = json.dumps([args[name] for name in with_secrets])
        inside = [
            secret
            for source in sources
            for secret in values_at(*source)
            if not isinstance(secret, str) or json.dumps(secret)[1:-1] in used
        ]
        text, rest = split(payload.text)
        inside += rest.get("secrets", ())
        text = joined(text, rest | {"secrets": inside}, f"arguments of {action.name}")
        return Payload(text, [*own, *([name] for name in with_secrets)], payload.passed), values

    def _objects(self, results: _Results) -> dict[str, Any]:
        """Like `_scope`, but with results and events decoded to their declared Python types."""
        declared, plan = declarations_of(self.engine.registry), self.run.plan
        steps = {n: step for phase in plan.phases for n, step in phase.named_steps().items()}
        heard = {phase.name: phase.until.event for phase in plan.phases if phase.until}
        heard[""] = plan.trigger.event if plan.trigger else None
        found: dict[str, Any] = {"steps": {}, "phases": {}}
        for name, (text, _) in results.items():
            if "\n" in text and (action := self._action(steps[name].action)):
                with contextlib.suppress(ValueError):
                    found["steps"][name] = action.codec.result.load(text)
        for name, (text, _) in self.run.events.items():
            if "\n" in text and (event := heard.get(name)) and event in declared.events:
                with contextlib.suppress(ValueError):
                    found["phases"][name] = declared.event_shape(event).load(text)
        return found | {"event": found["phases"].get("")}

    async def _results(self, value: Any) -> _Results:
        """The results of the steps that this value refers to."""
        wanted = {parts[1] for parts in references(value) if parts[0] == "steps" and parts[1:]}
        names = {e.command: n for n, e in self.run.entries.items() if n in wanted and e.command}
        found = await kernel.commands_by_id(self.session.tx, names) if names else []
        return {
            names[record.id]: (record.result, record.facts.secret_results)
            for record in found
            if record.result and not is_lost(record.result)
        }

    def _scope(self, results: _Results, *, masking: bool = False) -> dict[str, Any]:
        """Everything that a reference may name."""

        def read(text: str, secrets: Any) -> Any:
            return masked(text, secrets if masking else ())

        steps = {name: read(*result) for name, result in results.items()}
        events = {phase: read(*payload) for phase, payload in self.run.events.items()}
        scope = {
            "run": {"id": self.row.id, "plan": self.run.plan.name},
            "steps": steps,
            "phases": events,
        }
        return {**scope, "event": events[""]} if "" in events else scope

    async def _require_budget(self, cost: dict[str, float]) -> None:
        run = self.run
        skipped = [e.command for e in run.entries.values() if e.command and e.outcome == "skipped"]
        records = await self.session.load(skipped if cost else [])
        for budget, amount in cost.items():
            cap = costs.plain(run.plan.budgets.get(budget, 0))
            used = run.used(budget, records, reserving=True)
            if costs.total([used, amount]) > cap:
                raise InvalidInput(f"it costs {amount} {budget}, and {used} of {cap} are used")
