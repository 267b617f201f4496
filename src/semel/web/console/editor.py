"""The plan editor. The browser holds the draft and sends it with each change; nothing is stored."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Json
from pydantic import Field as Limit

from semel.core.errors import InvalidInput, NotFound, missing_extra
from semel.plans.model import Plan
from semel.plans.report import DryRunReport, checked_plan
from semel.plans.source import DEEPEST, Source, Unreadable
from semel.web.api import wire
from semel.web.console import buttons, comments, drafts, fields
from semel.web.console.fields import ABSENT, Reading
from semel.web.console.forms import form_of
from semel.web.console.plans import plans_of, traits
from semel.web.console.rendering import Page, Visit

Mapping = dict[str, Any]
_Path = Annotated[tuple[str | int, ...], Limit(min_length=1, max_length=DEEPEST)]


class Edit(BaseModel):
    plan: str | None = None  # the published plan that the draft began from
    version: int = 0
    source: str = ""
    tab: Literal["form", "yaml"] = "form"  # that the author is on
    changes: list[tuple[_Path, Reading, str]] = []  # of the form, since it was drawn from `source`
    # By step, the arguments that its present action does not take, in case it is changed back.
    # They come as text, so that JavaScript rounds no number.
    spare: Json[dict[str, Mapping]] = {}
    move: drafts.Move | None = None
    at: Annotated[tuple[int, ...], Limit(max_length=2)] = ()
    show: Literal["form", "yaml", "dry-run"] = "form"


class _Edited(NamedTuple):
    source: str
    spare: dict[str, Mapping]
    focus: tuple[int, ...] = ()
    lost_comments: Sequence[str] = ()


class _Rival(NamedTuple):
    """A published version that the author has not seen, and that publishing would replace."""

    plan: Mapping
    published: str  # by whom, in its log's words
    differences: list[str]


async def page(visit: Visit) -> Page:
    show = "yaml" if visit.asked("as") == "yaml" else "form"
    if (name := visit.asked("plan")) is None:
        return await _editor(visit, Edit.model_validate({"show": show}))
    plan = await plans_of(visit).plan(name)
    asked = {"plan": name, "version": plan["version"], "source": plan["source"], "show": show}
    return await _editor(visit, Edit.model_validate(asked))


async def edit(visit: Visit) -> Page:
    return await _editor(visit, await wire.read_model(visit.request, Edit))


def _require_a_form(draft: Mapping) -> None:
    if obstacle := drafts.why_not_a_form(draft):
        raise InvalidInput(f"the form cannot hold this plan: {obstacle}")


def _edited(visit: Visit, asked: Edit) -> _Edited:
    source, spare = asked.source, dict(asked.spare)
    says_nothing = all(line.strip()[:1] in ("", "#") for line in source.splitlines())
    if says_nothing and asked.show != "yaml":
        source = f"{source.strip()}\n{drafts.as_yaml(drafts.blank())}".lstrip()
    if not (asked.changes or asked.move):
        return _Edited(source, spare)
    try:
        former = Source(source).data
    except Unreadable as error:
        raise InvalidInput(f"the form cannot hold this plan: {error}") from None
    _require_a_form(draft := drafts.with_lists(former))
    for path, reading, text in asked.changes:
        if path[-1] in ("phases", "steps") and len(path) <= 3 and path[0] == "phases":
            raise InvalidInput("no field holds the phases or the steps")
        drafts.put(draft, path, fields.read(reading, text))
    _require_a_form(draft)
    for path, _, _ in asked.changes:
        if path[::2] == ("phases", "steps", "action") and len(path) == 5:
            step, name = draft["phases"][path[1]]["steps"][path[3]], f"{path[1]}-{path[3]}"
            spare[name] = _fit_arguments(visit, step, spare.get(name, {}))
    source, lost = comments.rewritten(source, former, draft)
    if asked.move is None:
        return _Edited(source, spare, (), lost)
    # The move is written after the changes, because comments follow only parts that are unchanged.
    focus = drafts.rearrange(moved := drafts.with_lists(draft), asked.move, asked.at)
    source, also_lost = comments.rewritten(source, draft, moved)
    return _Edited(source, {}, focus, [*lost, *also_lost])


def _fit_arguments(visit: Visit, step: Mapping, spare: Mapping) -> Mapping:
    """Give the step the arguments that its action takes, and return the others."""
    action = visit.engine.registry.actions.get(str(step.get("action")))
    taken, known = action.codec.parameters if action else (), spare | (step.get("args") or {})
    for name, value in known.items():
        drafts.put(step, ("args", name), value if name in taken else ABSENT)
    return {name: value for name, value in known.items() if name not in taken}


async def _editor(visit: Visit, asked: Edit) -> Page:
    try:
        edited = _edited(visit, asked)
    except ModuleNotFoundError:
        raise missing_extra("The plan editor", "plans") from None
    except RecursionError:
        raise InvalidInput(f"a value is nested deeper than the limit of {DEEPEST}") from None
    source, parsed = edited.source, None
    with contextlib.suppress(Unreadable):
        parsed = Source(source)
    draft = drafts.with_lists(parsed.data) if parsed else {}
    obstacle = drafts.why_not_a_form(draft) if parsed else "fix it first"
    report = await plans_of(visit).check(source)
    as_form = (asked.tab if asked.show == "dry-run" else asked.show) == "form" and not obstacle
    facts: Mapping = {
        "asked": asked,
        "edited": edited,
        "report": report,
        "is_blank": draft == drafts.blank(),
        "problems": list(_placed(report, None if obstacle else parsed, draft)),
        "doubtful": [c for c in comments.comments_in(source) if c.may_be_text] if parsed else [],
        "obstacle": obstacle if asked.show == "form" else None,
        "traits": traits(visit.engine.registry),
        "as_form": as_form,
        "form": await form_of(visit, draft) if as_form and asked.show == "form" else None,
        **await _publishing(visit, asked, report, source),
    }
    template = "dry_run.html" if asked.show == "dry-run" else "editor.html"
    return Page(template, f"Edit {asked.plan}" if asked.plan else "New plan", facts, live=False)


async def _publishing(visit: Visit, asked: Edit, report: DryRunReport, source: str) -> Mapping:
    if (plan := checked_plan(report)) is None:
        return {"publish": None, "rival": None, "stays": None, "held": False}
    # Under another name it is a new plan, and must not replace one that has that name already.
    is_same = asked.plan is not None and asked.plan in (plan.name, plan.renamed_from)
    version, present = asked.version if is_same else 0, await _published(visit, plan)
    held = bool(present and present["held"] and plan.schedule)
    button = buttons.to_publish(plan.name, version, source, report.destructive)
    rival = _rival(present, source) if present and present["version"] != version else None
    return {
        "publish": None if rival else button._replace(remark=_when_it_starts(plan, held)),
        "rival": rival,
        "stays": None if is_same else asked.plan,
        "held": held,
    }


async def _published(visit: Visit, plan: Plan) -> Mapping | None:
    for name in filter(None, (plan.name, plan.renamed_from)):
        with contextlib.suppress(NotFound):
            return await plans_of(visit).plan(name)
    return None


def _rival(present: Mapping, source: str) -> _Rival:
    told = f"Version {present['version']} was published"
    lines = (line["text"] for line in present["log"] if line["text"].startswith(told))
    changed = difflib.unified_diff(present["source"].splitlines(), source.splitlines(), n=0)
    differences = [line for line in list(changed)[2:] if not line.startswith("@@")]
    return _Rival(present, next(lines, f"{told}."), differences)


def _when_it_starts(plan: Plan, held: bool) -> str:
    schedule = "is held, and stays so until it is released" if held else "takes effect at once"
    told = [f"Its schedule {schedule}."] if plan.schedule else []
    return " ".join([*told, "Its trigger takes effect at once."] if plan.trigger else told)


def _placed(
    report: DryRunReport, source: Source | None, draft: Mapping
) -> Iterator[tuple[int, str, tuple[int, ...]]]:
    """Each problem, with the phase or step that its line lies in."""
    starts: dict[int, tuple[int, ...]] = {}
    if source is not None:
        starts = {source.line_of((name,)): () for name in draft}
        for p, phase in enumerate(draft.get("phases", [])):
            starts |= {source.line_of(("phases", p, *name)): (p,) for name in [(), *zip(phase)]}
            for s in range(len(phase.get("steps", []))):
                starts[source.line_of(("phases", p, "steps", s))] = (p, s)
    for line, text in report.problems:
        yield line, text, starts.get(max((n for n in starts if n <= line), default=0), ())
