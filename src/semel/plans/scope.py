"""What a run's references stand for: its events and its steps' results, with their secrets."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from semel import kernel
from semel.core.errors import InvalidInput
from semel.core.payload import Payload, is_lost, joined, masked, scrubbed, split, values_at
from semel.kernel import Definition, Registry, Tx
from semel.plans.declarations import declarations_of
from semel.plans.model import Step
from semel.plans.run import Run
from semel.plans.substitution import references, substituted, with_objects

Stored = tuple[str, Any]  # the text of a value, and where its secrets are


def action_named(registry: Registry, name: str) -> Definition | None:
    known = registry.public()
    return known.get(name) or next((a for a in known.values() if a.renamed_from == name), None)


class Scope:
    def __init__(self, registry: Registry, run: Run, results: dict[str, Stored]) -> None:
        self._registry, self._run, self._results = registry, run, results
        self._sources: list[Stored] = [*results.values(), *run.events.values()]

    @classmethod
    async def read(cls, tx: Tx, registry: Registry, run: Run, value: Any) -> Scope:
        """With the results of only those steps that this value refers to."""
        wanted = {parts[1] for parts in references(value) if parts[0] == "steps" and parts[1:]}
        names = {e.command: n for n, e in run.entries.items() if n in wanted and e.command}
        results = {
            names[record.id]: (record.result, record.facts.secret_results)
            for record in (await kernel.commands_by_id(tx, names) if names else [])
            if record.result and not is_lost(record.result)
        }
        return cls(registry, run, results)

    def values(self, *, masking: bool = False) -> dict[str, Any]:
        """Everything that a reference may name."""

        def read(stored: dict[str, Stored]) -> dict[str, Any]:
            return {n: masked(text, at if masking else ()) for n, (text, at) in stored.items()}

        run, events = self._run, read(self._run.events)
        about = {"id": run.row.id, "plan": run.plan.name}
        found = {"run": about, "steps": read(self._results), "phases": events}
        return {**found, "event": events[""]} if "" in events else found

    def scrubbed(self, problem: str, args: Payload | None) -> str:
        for text, secrets in [*([args[:2]] if args else []), *self._sources]:
            problem = scrubbed(problem, text, secrets)
        return problem

    def arguments(self, step: Step, action: Definition) -> Payload:
        args = substituted(step.args, self.values())
        made = with_objects(step.args, args, self._objects())
        payload, _ = action.codec.encode_json_args(json.dumps(args), made)
        # An argument that a secret is substituted into must be masked as a secret itself.
        shown = self.values(masking=True)
        with_secrets = [n for n in args if not _evaluates_to(args[n], step.args[n], shown)]
        if not with_secrets:
            return payload
        own = [path for path in payload.secrets if path[0] not in with_secrets]
        # An error may quote the secret alone, without the text that it was put into.
        used = json.dumps([args[name] for name in with_secrets])
        inside = [
            secret
            for source in self._sources
            for secret in values_at(*source)
            if not isinstance(secret, str) or json.dumps(secret)[1:-1] in used
        ]
        text, rest = split(payload.text)
        inside += rest.get("secrets", ())
        text = joined(text, rest | {"secrets": inside}, f"arguments of {action.name}")
        return Payload(text, [*own, *([name] for name in with_secrets)], payload.passed)

    def _objects(self) -> dict[str, Any]:
        """Like `values`, but with results and events decoded to their declared Python types."""
        declared, plan = declarations_of(self._registry), self._run.plan
        steps = {n: step for phase in plan.phases for n, step in phase.named_steps().items()}
        heard = {phase.name: phase.until.event for phase in plan.phases if phase.until}
        heard[""] = plan.trigger.event if plan.trigger else None
        found: dict[str, Any] = {"steps": {}, "phases": {}}
        for name, (text, _) in self._results.items():
            if "\n" in text and (action := action_named(self._registry, steps[name].action)):
                with contextlib.suppress(ValueError):
                    found["steps"][name] = action.codec.result.load(text)
        for name, (text, _) in self._run.events.items():
            if "\n" in text and (event := heard.get(name)) and event in declared.events:
                with contextlib.suppress(ValueError):
                    found["phases"][name] = declared.event_shape(event).load(text)
        return found | {"event": found["phases"].get("")}


def _evaluates_to(value: Any, written: Any, scope: dict[str, Any]) -> bool:
    try:
        return bool(substituted(written, scope) == value)
    except InvalidInput:  # the reference leads into a masked list or mapping
        return False
