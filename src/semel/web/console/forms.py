"""The form for a whole draft: the plan's own fields, its phases, and each step's arguments."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from semel.core.errors import InvalidInput
from semel.plans import choices
from semel.plans.declarations import Declarations, declarations_of
from semel.plans.model import ON_FAILURE_BY_RISK
from semel.web.api.catalogue import schema_or_anything
from semel.web.console import fields
from semel.web.console.fields import ABSENT, Arguments, Field, Json, Reading, choice, plain
from semel.web.console.rendering import Visit


class StepForm(NamedTuple):
    action: str | None
    head: list[Field]
    arguments: list[Field]
    tail: list[Field]
    references: list[str]


async def offered_in(visit: Visit, schemas: list[Json]) -> fields.Offered:
    registry, ready = visit.engine.registry, visit.request.app.state.binding.ready
    offered = {}
    for source in set(fields.sources_in(schemas)):
        with contextlib.suppress(InvalidInput):  # the dry run says why
            offered[source] = await choices.offered(registry, ready, source, remember=False)
    return offered


async def form_of(visit: Visit, draft: Json) -> Json:
    registry = visit.engine.registry
    declared, phases = declarations_of(registry), draft.get("phases", [])
    used = {str(step.get("action")) for phase in phases for step in phase.get("steps", [])}
    schemas = {
        name: schema_or_anything(action.codec.arguments.json_schema)
        for name, action in registry.public().items()
        if name in used
    }
    offered = await offered_in(visit, list(schemas.values()))
    known, shown = _event_references(declared, "event", draft.get("trigger")), []
    for p, phase in enumerate(phases):
        steps, results = [], []
        for s, step in enumerate(phase.get("steps", [])):
            form = Arguments(schemas.get(str(step.get("action")), {}), offered, list(known))
            steps.append(_step_form(declared, ("phases", p, "steps", s), step, form))
            results += [f"${{steps.{step['name']}}}"] if step.get("name") else []
            known += [] if phase.get("parallel") else [r for r in results if r not in known]
        known += [result for result in results if result not in known]
        known += _event_references(declared, f"phases.{phase.get('name')}", phase.get("until"))
        shown.append({**_phase_fields(declared, ("phases", p), phase), "steps": steps})
    return {"draft": draft, **_plan_fields(declared, draft), "phases": shown}


def _event_references(declared: Declarations, root: str, part: Json | None) -> list[str]:
    event = str((part or {}).get("event"))
    names = declared.event_fields(event) if event in declared.events else None
    return [f"${{{root}.{name}}}" for name in names or ()]


class _Part(NamedTuple):
    """Makes the fields of one mapping in the draft."""

    path: fields.Path
    values: Json

    def inner(self, name: str) -> _Part:
        return _Part((*self.path, name), self.values.get(name) or {})

    def _value(self, name: str) -> Any:
        value = self.values.get(name)
        return ABSENT if value is None or value is False else value

    def line(
        self, name: str, label: str, hint: str, reading: Reading = "text", **more: Any
    ) -> Field:
        path = (*self.path, name)
        return plain(path, label, self._value(name), reading, placeholder=hint, **more)

    def pick(self, name: str, label: str, hint: str, offered: Any, **more: Any) -> Field:
        pairs = offered.items() if isinstance(offered, dict) else [(n, n) for n in offered]
        path = (*self.path, name)
        return choice(path, label, self._value(name), list(pairs), placeholder=hint, **more)


def _plan_fields(declared: Declarations, draft: Json) -> Json:
    plan = _Part((), draft)
    schedule, trigger, budgets = map(plan.inner, ("schedule", "trigger", "budgets"))
    return {
        "head": [
            plan.line("name", "Name", "Such as friday-sale", required=True),
            plan.line("description", "Description", "What it is for", widget="text"),
        ],
        "starts": [
            schedule.line("cron", "Schedule", "Such as 0 20 * * FRI"),
            schedule.line("timezone", "Time zone", "UTC"),
            schedule.line("grace", "A tick is missed after", "5m", "value"),
            schedule.pick("missed", "Missed ticks", "Skip them", {"run_once": "Run once"}),
            trigger.pick("event", "On the event", "None", sorted(declared.events)),
            trigger.line("where", "Where", '{"field": "value"}', "value"),
            plan.pick(
                "overlap", "While a run is under way", "Start nothing", {"allow": "Start too"}
            ),
        ],
        "budgets": [
            budgets.line(name, name, f"{declared.budgets.get(name, 0):g}", "value")
            for name in {**declared.budgets, **budgets.values}
        ],
    }


def _phase_fields(declared: Declarations, path: fields.Path, values: Json) -> Json:
    phase = _Part(path, values)
    until = phase.inner("until")
    return {
        "head": [
            phase.line("name", "Phase", "Such as open", required=True),
            phase.pick("parallel", "Steps run", "In order", {True: "Together"}),
        ],
        "until": [
            until.line("after", "For", "Such as 10m", "value"),
            until.pick("event", "Or for the event", "None", sorted(declared.events)),
            until.line("where", "Where", '{"field": "value"}', "value"),
            until.line("timeout", "At most", "Such as 2h", "value"),
        ],
    }


def _step_form(
    declared: Declarations, path: fields.Path, values: Json, form: Arguments
) -> StepForm:
    step, actions = _Part(path, values), sorted(declared.registry.public())
    on_failure = {"skip": "Skip it", "pause": "Pause the run", "abort": "Abort the run"}
    name = values["action"] if values.get("action") in actions else None
    usual = ON_FAILURE_BY_RISK[declared.registry.actions[name].declared.risk if name else "change"]
    return StepForm(
        name,
        [step.pick("action", "Action", "Choose an action", actions, required=True)],
        form.fields((*path, "args"), values.get("args") or {}),
        [
            step.line("name", "Step name", "To use its result later"),
            step.pick("on_failure", "If it fails", f"{on_failure[usual]}, by default", on_failure),
        ],
        list(form.references),
    )
