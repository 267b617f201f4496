"""A plan while it is being edited: JSON values, changed only where the author changed them."""

from __future__ import annotations

import copy
import io
import itertools
from typing import Any, Literal

from semel.core.errors import InvalidInput
from semel.plans.model import PARTS, Plan
from semel.web.console.fields import ABSENT, Json, Path
from semel.web.console.wording import as_json

Move = Literal["add-phase", "add-step", "up", "down", "copy", "remove"]

MOST_STEPS_IN_A_FORM = 100


def blank() -> Json:
    return {"phases": [{"name": "main", "steps": []}]}


def _are_mappings(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, dict) for item in items)


def with_lists(plan: Json) -> Json:
    """A copy in which `phases:` or `steps:` with nothing after it is an empty list."""
    draft = copy.deepcopy(plan)
    phases = draft["phases"] if _are_mappings(draft.get("phases")) else []
    for holder, name in [(draft, "phases"), *((phase, "steps") for phase in phases)]:
        if holder.get(name, ABSENT) is None:
            holder[name] = []
    return draft


def why_not_a_form(draft: Json) -> str | None:
    """The form can show wrong values, but not a wrong shape."""
    phases = draft.get("phases", [])
    if not (_are_mappings(phases) and all(_are_mappings(p.get("steps", [])) for p in phases)):
        return "phases and steps must be lists of mappings"
    steps = [step for phase in phases for step in phase.get("steps", [])]
    if max(len(phases), len(steps)) > MOST_STEPS_IN_A_FORM:
        return f"it has more than {MOST_STEPS_IN_A_FORM} steps or phases"
    parts = {
        **{name: [draft] for name in ("schedule", "trigger", "budgets")},
        "until": phases,
        "args": steps,
    }
    for name, holders in parts.items():
        if not _are_mappings([holder.get(name) or {} for holder in holders]):
            return f"{name} must be a mapping"
    return None


def put(node: Any, path: Path, value: Any) -> None:
    """Set a value, or take it out along with any mapping that this leaves empty."""
    step, *rest = path
    if isinstance(node, list) and isinstance(step, int) and 0 <= step < len(node) and rest:
        put(node[step], tuple(rest), value)
    elif not (isinstance(node, dict) and isinstance(step, str)):
        raise InvalidInput("the form does not fit its plan; reload the page")
    elif rest:
        node[step] = node.get(step) or {}
        put(node[step], tuple(rest), value)
        if node[step] == {}:
            del node[step]
    elif value is ABSENT:
        node.pop(step, None)
    else:
        node[step] = value


def rearrange(draft: Json, move: Move, at: tuple[int, ...]) -> tuple[int, ...]:
    """`at` is a phase, or a step in one. Returns the place to put the focus on."""
    phases = draft.setdefault("phases", [])
    if move == "add-phase":
        taken = [phase.get("name") for phase in phases]
        names = (f"phase {number}" for number in itertools.count(len(phases) + 1))
        phases.append({"name": next(name for name in names if name not in taken), "steps": []})
        return (len(phases) - 1,)
    if not at or not 0 <= at[0] < len(phases):
        raise InvalidInput("there is no such phase; reload the page")
    steps = phases[at[0]].setdefault("steps", [])
    if move == "add-step":
        steps.append({})
        return (at[0], len(steps) - 1)
    items, index = (steps if len(at) > 1 else phases), at[-1]
    if not 0 <= index < len(items):
        raise InvalidInput("there is no such step; reload the page")
    if move == "remove":
        del items[index]
        return at[:-1]
    if move == "copy":
        items.insert(
            index + 1, {k: v for k, v in copy.deepcopy(items[index]).items() if k != "name"}
        )
        return (*at[:-1], index + 1)
    shift = 1 if move == "down" else -1
    if 0 <= index + shift < len(items):
        items.insert(index + shift, items.pop(index))
        return (*at[:-1], index + shift)
    if len(at) == 1 or not 0 <= at[0] + shift < len(phases):
        return at
    neighbour = phases[at[0] + shift].setdefault("steps", [])  # a step moves on into the next phase
    neighbour.insert(place := 0 if shift > 0 else len(neighbour), items.pop(index))
    return (at[0] + shift, place)


def _ordered(node: Any, kind: Any) -> Any:
    if isinstance(node, list):
        return [_ordered(item, kind) for item in node]
    if not isinstance(node, dict):
        return node
    names = [*(name for name in kind.model_fields if name in node), *node]
    return {n: _ordered(node[n], PARTS[n]) if n in PARTS else node[n] for n in names}


def writer(kind: Literal["safe", "rt"], draft: Json) -> Any:
    """The kind "rt" keeps the comments of what it has loaded."""
    from ruamel.yaml import YAML

    yaml = YAML(typ=kind, pure=True)
    yaml.default_flow_style, yaml.width, yaml.preserve_quotes = False, 1_000_000, True
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.allow_unicode = "\x85" not in as_json(draft)  # unescaped, it is read back as a space
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def as_yaml(draft: Json) -> str:
    writer("safe", draft).dump(_ordered(draft, Plan), text := io.StringIO())
    return text.getvalue()
