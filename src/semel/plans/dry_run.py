"""Everything that is wrong with a plan, found without running any of it."""

from __future__ import annotations

import dataclasses
import itertools
import json
import typing
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from semel.core import amounts
from semel.core.errors import Error, InvalidInput
from semel.core.payload import values_at
from semel.core.spelling import no_such
from semel.kernel import Definition, arguments_of, cost_of, cron
from semel.plans import model
from semel.plans.choices import Choice
from semel.plans.declarations import REVERT_PREFIX, Declarations, Options
from semel.plans.model import Phase, Plan, Schedule, Step, Trigger, Until
from semel.plans.report import Asked, DryRunReport, Problem, StepFacts
from semel.plans.source import Path, Source, Unreadable
from semel.plans.substitution import references, substituted

M = TypeVar("M", bound=BaseModel)
Lookup = Callable[[str], Awaitable[list[Choice]]]

FIRE_TIMES_SHOWN = 5
# Looking for the nearest match takes time, so a file full of faults is not followed to its end.
MOST_PROBLEMS = 200


class _TooManyProblems(Error):
    """Ends the check early. It is an `Error`, so that it is not mistaken for a validator's own."""


async def check(
    declared: Declarations, lookup: Lookup, text: str, file: str, now: float
) -> DryRunReport:
    report, plan = DryRunReport(file), None
    try:
        plan = await _Check(declared, lookup, Source(text), report).run(now)
    except Unreadable as error:
        report.problems.append(Problem(error.line, str(error)))
    except _TooManyProblems:
        last = max(report.problems).line
        report.problems.append(Problem(last, f"stopped after {MOST_PROBLEMS} problems"))
    report.problems.sort(key=lambda problem: problem.line)
    return dataclasses.replace(report, _plan=plan)


def _valid_part(kind: type[M], raw: Any, **instead: Any) -> M | None:
    """The part without its faulty fields, so that one mistake does not hide the others."""
    if not isinstance(raw, dict):
        return None
    for _ in range(2):
        try:
            return kind.model_validate(raw := raw | instead)
        except ValidationError as error:
            faulty = {fault["loc"][0] for fault in error.errors() if fault["loc"]}
            raw = {name: raw[name] for name in raw.keys() - faulty}
    return None


def _listed(raw: Any, name: str) -> list[Any]:
    items = raw.get(name) if isinstance(raw, dict) else None
    return items if isinstance(items, list) else []


def _option_sources(hint: Any, value: Any) -> Iterator[tuple[str, Any]]:
    """Each source that an argument is tied to, with each value that must come from it."""
    for inner in typing.get_args(hint):
        if not isinstance(inner, Options):
            yield from _option_sources(inner, value)
        elif value is not None and not isinstance(value, dict):  # that is a union's other arm
            yield from ((inner.source, v) for v in (value if isinstance(value, list) else [value]))


def _is_reference(written: Any) -> bool:
    if isinstance(written, dict | list):
        return all(map(_is_reference, written.values() if isinstance(written, dict) else written))
    return any(parts[0] != "run" for parts in references(written))


def _uses(action: Definition, names: set[str]) -> bool:
    """Whether its cost function is given any of these arguments."""
    assert callable(action.declared.cost)
    wanted = arguments_of(action.declared.cost)
    return bool(names if wanted is None else names & wanted)


class _Check:
    def __init__(
        self, declared: Declarations, lookup: Lookup, source: Source, report: DryRunReport
    ) -> None:
        self.declared, self.lookup, self.source, self.report = declared, lookup, source, report
        self.actions = declared.registry.public()
        self.choices: dict[str, set[str | int] | None] = {}
        self.asked: dict[str, list[float]] = defaultdict(list)
        self.first_to_ask: dict[str, Path] = {}
        self.names: set[tuple[str, str]] = set()
        # What a reference may begin with so far, and the fields under it where those are known.
        self.known: dict[str, list[str] | None] = {"run": ["id", "plan"]}

    def problem(self, path: Path, text: str) -> None:
        if len(self.report.problems) >= MOST_PROBLEMS:
            raise _TooManyProblems
        self.report.problems.append(Problem(self.source.line_of(path), text))

    async def run(self, now: float) -> Plan | None:
        """Fill in the report. Returns the plan if nothing is wrong with it."""
        data = self.source.data
        phases = _listed(data, "phases")
        if sum(len(_listed(phase, "steps")) for phase in phases) > model.MOST_STEPS:
            self.problem(("phases",), f"it has more than the limit of {model.MOST_STEPS} steps")
            return None
        plan = self.shape()
        if schedule := _valid_part(Schedule, data.get("schedule")):
            self.schedule(schedule, now)
        if trigger := _valid_part(Trigger, data.get("trigger")):
            self.known["event"] = self.event(("trigger",), trigger.event, trigger.where)
        for index, phase in enumerate(phases):
            await self.phase(("phases", index), phase)
        caps = self.budgets(data.get("budgets"))
        if plan is None or self.report.problems:
            return None
        return plan.model_copy(update={"budgets": caps})

    def shape(self) -> Plan | None:
        try:
            return Plan.model_validate(self.source.data)
        except ValidationError as error:
            for fault in error.errors(include_url=False, include_input=False):
                path = fault["loc"]
                *outer, name = (step for step in path if isinstance(step, str))
                if fault["type"] == "extra_forbidden":
                    part = model.PARTS[outer[-1]] if outer else Plan
                    self.problem(path, no_such("field", name, part.model_fields))
                elif fault["type"] == "string_pattern_mismatch":
                    self.problem(path, f"{name}: use letters, digits, spaces, - and _")
                elif fault["type"] == "model_type":
                    self.problem(path, f"{name}: this must be a mapping")
                else:
                    self.problem(path, f"{name}: {fault['msg'].removeprefix('Value error, ')}")
            return None

    def schedule(self, schedule: Schedule, now: float) -> None:
        try:
            coming = itertools.islice(cron.fire_times(schedule, now), FIRE_TIMES_SHOWN)
            self.report.fire_times = [cron.spelled(instant) for instant in coming]
        except InvalidInput as error:
            self.problem(("schedule",), str(error))
        else:
            if not self.report.fire_times:
                self.problem(("schedule",), f"{schedule.cron!r} never fires")

    def event(self, path: Path, name: str, where: dict[str, Any]) -> list[str] | None:
        """The fields of its payload, if its type says."""
        if name not in self.declared.events:
            self.problem((*path, "event"), no_such("event type", name, self.declared.events))
            return None
        fields = self.declared.event_fields(name)
        for wanted in where:
            if fields is not None and (first := wanted.partition(".")[0]) not in fields:
                self.problem((*path, "where", wanted), f"{name}: {no_such('field', first, fields)}")
        return fields

    def unique(self, path: Path, kind: str, name: str) -> None:
        if (kind, name) in self.names:
            self.problem((*path, "name"), f"another {kind} is already called {name!r}")
        self.names.add((kind, name))

    async def phase(self, path: Path, raw: Any) -> None:
        phase = _valid_part(Phase, raw, steps=[])
        until = _valid_part(Until, raw.get("until")) if isinstance(raw, dict) else None
        if until is not None:  # it listens from the phase's start, before its steps have results
            self.references((*path, "until", "where"), until.where)
        results: dict[str, None] = {}
        for index, item in enumerate(_listed(raw, "steps")):
            if step := _valid_part(Step, item):
                await self.step((*path, "steps", index), step)
                if step.name:
                    self.unique((*path, "steps", index), "step", step.name)
                    results[f"steps.{step.name}"] = None
            if not (phase and phase.parallel):
                self.known.update(results)
        self.known.update(results)
        if phase is not None:
            self.unique(path, "phase", phase.name)
        if until is not None and until.event is not None:
            fields = self.event((*path, "until"), until.event, until.where)
            self.known[f"phases.{phase and phase.name}"] = fields

    def references(self, path: Path, value: Any) -> bool:
        found = list(references(value))
        for parts in found:
            length = 2 if parts[0] in ("steps", "phases") else 1
            root, rest = ".".join(parts[:length]), parts[length:]
            said = f"${{{'.'.join(parts):.80}}}"
            if root not in self.known:
                self.problem(path, f"{said}: {no_such('earlier value', root, self.known)}")
            elif rest and (fields := self.known[root]) is not None and rest[0] not in fields:
                self.problem(path, f"{said}: {no_such('field', rest[0], fields)}")
        return bool(found)

    async def step(self, path: Path, step: Step) -> None:
        later = {n for n, value in step.args.items() if self.references((*path, "args", n), value)}
        if (action := self.actions.get(step.action)) is None:
            self.problem((*path, "action"), no_such("action", step.action, self.actions))
            return
        fixed = {n: substituted(value, {}) for n, value in step.args.items() if n not in later}
        self.secrets((*path, "args"), action, step.args)
        values = None
        try:
            with action.codec.arguments.refusing():
                values = self.arguments((*path, "args"), action, fixed, later)
        except InvalidInput as error:
            self.problem((*path, "args"), str(error))
        for name, hint in action.codec.annotations.items():
            for source, value in _option_sources(hint, fixed.get(name)):
                await self.option((*path, "args", name), source, value)
        cost = None
        if not callable(action.declared.cost) or (values is not None and not _uses(action, later)):
            cost = self.cost(path, action, values or {})
        undoable = REVERT_PREFIX + action.name in self.declared.registry.actions
        line = self.source.line_of(path)
        self.report.steps.append(StepFacts(line, action.name, action.declared.risk, undoable, cost))

    def arguments(
        self, path: Path, action: Definition, fixed: dict[str, Any], later: set[str]
    ) -> dict[str, Any] | None:
        """What the handler would get, but for those that depend on the run. None if wrong."""
        codec = action.codec
        shape = codec.arguments.without(later)
        given = fixed | dict.fromkeys(sorted(later - codec.parameters.keys()))
        try:
            _, values = shape.store(shape.validate_json(json.dumps(given), given), given)
        except ValidationError as error:
            for fault in error.errors(include_url=False, include_input=False):
                place = fault["loc"]
                if fault["type"] == "extra_forbidden" and len(place) == 1:
                    text = no_such("argument", place[0], codec.parameters)
                else:
                    text = f"{'.'.join(map(str, place))}: {fault['msg']}"
                self.problem((*path, *place), f"{action.name}: {text}")
            return None
        return dict(values)

    def secrets(self, path: Path, action: Definition, args: dict[str, Any]) -> None:
        """A secret may come from a step or an event, but may not be written in the plan."""
        places = list(action.codec.arguments.outline.secrets_in(args))
        for place, written in zip(places, values_at(json.dumps(args), places), strict=True):
            if not _is_reference(written):
                name = ".".join(map(str, place))
                text = "is a secret, and every viewer can read a plan; take it from ctx.deps"
                self.problem((*path, *place), f"{action.name}: {name} {text}")

    async def option(self, path: Path, source: str, value: Any) -> None:
        if source not in self.choices:
            self.choices[source] = None
            try:
                self.choices[source] = {choice.value for choice in await self.lookup(source)}
            except InvalidInput as error:
                self.problem(path, str(error))
        offered = self.choices[source]
        if offered is not None and not (isinstance(value, str | int) and value in offered):
            self.problem(path, f"{source}: {no_such('option', value, map(str, offered))}")

    def cost(self, path: Path, action: Definition, values: dict[str, Any]) -> dict[str, float]:
        try:
            cost = {name: amounts.plain(amount) for name, amount in cost_of(action, values).items()}
        except InvalidInput as error:
            self.problem(path, str(error))
            return {}
        for budget, amount in cost.items():
            if budget not in self.declared.budgets:
                cause = no_such("budget", budget, self.declared.budgets)
                self.problem(path, f"the cost of {action.name}: {cause}")
            elif (whole := self.declared.registry.budgets[budget]).over == "refuse":
                if whole.cap is not None and amount > (cap := amounts.plain(whole.cap)):
                    costs = f"{action.name} costs {amount} {budget}"
                    self.problem(path, f"{costs}, and the app's whole cap is {cap}")
            self.asked[budget].append(amount)
            self.first_to_ask.setdefault(budget, path)
        return cost

    def budgets(self, raw: Any) -> dict[str, float]:
        """Every cap, with the defaults filled in: a run's caps must not move with a deploy."""
        stated = raw if isinstance(raw, dict) else {}
        for name in stated.keys() - self.declared.budgets.keys():
            self.problem(("budgets", name), no_such("budget", name, self.declared.budgets))
        caps = {name: stated.get(name, default) for name, default in self.declared.budgets.items()}
        for name, cap in caps.items():
            if (name in stated or name in self.asked) and type(cap) in (int, float):
                asked = amounts.plain(amounts.total(self.asked[name]))
                self.report.budgets.append(Asked(name, asked, cap))
                if asked > cap >= 0:
                    path = ("budgets", name) if name in stated else self.first_to_ask[name]
                    self.problem(path, f"the steps ask for {asked} {name}, and the cap is {cap}")
        return caps
