"""The plan editor. The browser holds the draft and sends it with each change; nothing is stored."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Json
from pydantic import Field as Limit

from semel.core.errors import InvalidInput, NotFound, missing_extra
from semel.plans.model import Plan
from semel.plans.report import DryRunReport, checked_plan
from semel.plans.source import DEEPEST, Source, Unreadable
from semel.web.api import wire
from semel.web.console import buttons, drafts, fields
from semel.web.console.fields import ABSENT, Reading
from semel.web.console.forms import form_of
from semel.web.console.plans import plans_of, traits
from semel.web.console.rendering import Page, Visit
from semel.web.console.wording import as_json

Mapping = dict[str, Any]
_Path = Annotated[tuple[str | int, ...], Limit(min_length=1, max_length=DEEPEST)]


class Edit(BaseModel):
    plan: str | None = None  # the published plan that the draft began from
    version: int = 0
    draft: Json[Mapping] | None = None  # as text, so that JavaScript rounds no number
    changes: list[tuple[_Path, Reading, str]] = []
    source: str | None = None  # instead of the draft
    move: drafts.Move | None = None
    at: Annotated[tuple[int, ...], Limit(max_length=2)] = ()
    show: Literal["form", "yaml", "dry-run"] = "form"


async def page(visit: Visit) -> Page:
    if (name := visit.asked("plan")) is None:
        return await _editor(visit, Edit())
    plan = await plans_of(visit).plan(name)
    show = "yaml" if visit.asked("as") == "yaml" else "form"
    asked = {"plan": name, "version": plan["version"], "source": plan["source"], "show": show}
    return await _editor(visit, Edit.model_validate(asked))


async def edit(visit: Visit) -> Page:
    return await _editor(visit, await wire.read_model(visit.request, Edit))


def _edited(visit: Visit, asked: Edit) -> tuple[Mapping, tuple[int, ...]]:
    draft = drafts.blank() if asked.draft is None else asked.draft
    if obstacle := drafts.why_not_a_form(draft):
        raise InvalidInput(f"the form cannot hold this plan: {obstacle}")
    for path, reading, text in asked.changes:
        if path[-1] in ("phases", "steps") and len(path) <= 3 and path[0] == "phases":
            raise InvalidInput("no field holds the phases or the steps")
        drafts.put(draft, path, fields.read(reading, text))
    if obstacle := drafts.why_not_a_form(draft):
        raise InvalidInput(f"the form cannot hold this plan: {obstacle}")
    for path, _, _ in asked.changes:
        if path[::2] == ("phases", "steps", "action") and len(path) == 5:
            _drop_stray_arguments(visit, draft["phases"][path[1]]["steps"][path[3]])
    return draft, drafts.rearrange(draft, asked.move, asked.at) if asked.move else ()


def _drop_stray_arguments(visit: Visit, step: Mapping) -> None:
    action = visit.engine.registry.actions.get(str(step.get("action")))
    for name in list(step.get("args") or ()):
        if action is None or name not in action.codec.parameters:
            drafts.put(step, ("args", name), ABSENT)


async def _published_text(visit: Visit, asked: Edit, draft: Mapping) -> str | None:
    """If the form has changed nothing, the plan keeps its text and so its comments."""
    if asked.plan is not None:
        with contextlib.suppress(NotFound):
            text: str = (await plans_of(visit).plan(asked.plan))["source"]
            return text if as_json(Source(text).data) == as_json(draft) else None
    return None


async def _editor(visit: Visit, asked: Edit) -> Page:
    focus: tuple[int, ...] = ()
    source, parsed = asked.source, None
    if source is None:
        try:
            draft, focus = _edited(visit, asked)
            source = await _published_text(visit, asked, draft) or drafts.as_yaml(draft)
        except ModuleNotFoundError:
            raise missing_extra("The plan editor", "plans") from None
        except RecursionError:
            raise InvalidInput(f"a value is nested deeper than the limit of {DEEPEST}") from None
    with contextlib.suppress(Unreadable):
        parsed = Source(source)
    if asked.source is not None:
        draft = parsed.data if parsed else {"phases": None}
    obstacle = drafts.why_not_a_form(draft) if parsed or asked.source is None else "fix it first"
    report = await plans_of(visit).check(source)
    as_form = asked.show == "form" and obstacle is None
    facts: Mapping = {
        "asked": asked,
        "source": source,
        "report": report,
        "is_blank": draft == drafts.blank(),
        "problems": list(_placed(report, parsed, obstacle is None)),
        "publish": _publish_button(asked, report, source),
        "stays": None if _is_the_same_plan(asked, checked_plan(report)) else asked.plan,
        "obstacle": obstacle if asked.show == "form" else None,
        "traits": traits(visit.engine.registry),
        "focus": focus,
        "form": await form_of(visit, draft) if as_form else None,
    }
    template = "dry_run.html" if asked.show == "dry-run" else "editor.html"
    return Page(template, f"Edit {asked.plan}" if asked.plan else "New plan", facts, live=False)


def _is_the_same_plan(asked: Edit, plan: Plan | None) -> bool:
    return plan is None or (asked.plan is not None and asked.plan in (plan.name, plan.renamed_from))


def _publish_button(asked: Edit, report: DryRunReport, source: str) -> buttons.Button | None:
    if (plan := checked_plan(report)) is None:
        return None
    # Under another name it is a new plan, and must not replace one that has that name already.
    version = asked.version if _is_the_same_plan(asked, plan) else 0
    return buttons.to_publish(plan.name, version, source, report.destructive)


def _placed(
    report: DryRunReport, source: Source | None, has_parts: bool
) -> Iterator[tuple[int, str, tuple[int, ...]]]:
    """Each problem, with the phase or step that its line lies in."""
    starts: dict[int, tuple[int, ...]] = {}
    if source is not None and has_parts:
        starts = {source.line_of((name,)): () for name in source.data}
        for p, phase in enumerate(source.data.get("phases", [])):
            starts |= {source.line_of(("phases", p, *name)): (p,) for name in [(), *zip(phase)]}
            for s in range(len(phase.get("steps", []))):
                starts[source.line_of(("phases", p, "steps", s))] = (p, s)
    for line, text in report.problems:
        yield line, text, starts.get(max((n for n in starts if n <= line), default=0), ())
