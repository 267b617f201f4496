"""Published plans, their runs, and what the runs have put up."""

from __future__ import annotations

from typing import Any

from semel.operations import runs
from semel.operations.plans import Plans
from semel.operations.runs import RESOURCE_STATES as STATES
from semel.plans.declarations import REVERT_PREFIX
from semel.plans.model import Plan
from semel.runtime.registry import Registry
from semel.web.console.rendering import Page, Visit

PAGE_ROWS = 25
RESOURCE_ROWS = 100


def plans_of(visit: Visit) -> Plans:
    binding = visit.request.app.state.binding
    return Plans(binding.registry, binding.ready)


def traits(registry: Registry) -> dict[str, dict[str, Any]]:
    """What a plan's author should know of each action."""
    return {
        name: {
            "risk": action.declared.risk,
            "undoable": REVERT_PREFIX + name in registry.actions,
            "approval": action.terms.approval,
            "summary": (action.doc or "").strip().partition("\n")[0],
        }
        for name, action in registry.public().items()
    }


async def _runs(visit: Visit, plan: str | None) -> dict[str, Any]:
    found = await plans_of(visit).runs(plan, limit=PAGE_ROWS + 1, after=visit.asked("after"))
    older = found[PAGE_ROWS - 1]["id"] if len(found) > PAGE_ROWS else None
    return {"runs": found[:PAGE_ROWS], "older": older}


async def listing(visit: Visit) -> Page:
    facts = {"plans": await plans_of(visit).list(), **await _runs(visit, None)}
    return Page("plans.html", "Plans", facts)


async def plan(visit: Visit) -> Page:
    found = await plans_of(visit).plan(visit.request.path_params["name"])
    facts = {
        "plan": found,
        "shape": Plan.model_validate(found["definition"]),
        "traits": traits(visit.engine.registry),
        **await _runs(visit, found["name"]),
    }
    return Page("plan.html", found["name"], facts)


async def run(visit: Visit) -> Page:
    found = await runs.run(visit.engine, visit.request.path_params["id"])
    return Page("run.html", f"Run of {found['plan']}", {"run": found})


async def resources(visit: Visit) -> Page:
    state, after = visit.asked("state") or STATES[0], visit.asked("after")
    found = await plans_of(visit).resources(state=state, limit=RESOURCE_ROWS + 1, after=after)
    onward = found[RESOURCE_ROWS - 1]["id"] if len(found) > RESOURCE_ROWS else None
    facts = {"resources": found[:RESOURCE_ROWS], "onward": onward, "state": state, "states": STATES}
    return Page("resources.html", "Resources", facts)
