"""Published plans, and what an operator does to one. Each step is part of a transaction."""

from __future__ import annotations

import json
from typing import Any

from semel.core.codec import untyped_payload
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotAllowed, NotFound, Stale
from semel.core.limits import checked_name
from semel.core.payload import digests, plain
from semel.core.spelling import no_such
from semel.kernel import Registry, Session, Tx, ticks
from semel.plans import events, run, schedules, source
from semel.plans.declarations import DECLARATIONS
from semel.plans.model import Plan, stored_plan
from semel.plans.tables import plans, runs
from semel.plans.tables.plans import Published

_WHAT_IT_DOES = ("schedule", "trigger", "phases")


async def find(tx: Tx, app: str | None, name: str) -> Published:
    found = await plans.find(tx, app, checked_name(name, "the plan's name"))
    if not found:
        known = [plan.called for plan in await plans.find(tx, app)]
        raise NotFound(no_such("published plan", name, known))
    if len(found) > 1:
        apps = ", ".join(plan.app for plan in found)
        raise InvalidInput(f"several apps have a plan {name!r} ({apps}); name one with --app")
    return found[0]


async def lock(tx: Tx, app: str | None, name: str) -> Published:
    seen = await find(tx, app, name)
    return await plans.lock(tx, seen.app, seen.name) or seen


async def publish(session: Session, app: str, plan: Plan, text: str, by: Signature) -> Published:
    """Store a plan that has passed. One that was never published is at version 0."""
    tx, definition = session.tx, plan.model_dump_json()
    await tx.lock([f"plans/{app}"])  # so that no two plans take one name
    former = await _former_self(tx, app, plan)
    if former is not None and former.definition == definition and not former.retired:
        if (await plans.version(tx, *former[:3]))[1].splitlines() == text.splitlines():
            return former
    if by.version not in (None, present := former.version if former else 0):
        if former is None:
            raise Stale(f"there is no published plan {plan.name} to make a new version of")
        what = "has changed since you saw it" if by.version else "is the name of a published plan"
        raise Stale(f"{plan.name} {what}. {await last_publication(tx, former)}")
    event = plan.trigger.event if plan.trigger else None
    published = Published(app, former.name if former else plan.name, present + 1, event, definition)
    if former is None:
        await _refuse_twin(tx, published)
    await _store(session, published, former, text, by)
    return published


async def last_publication(tx: Tx, plan: Published) -> str:
    """The line of its log that says who published it."""
    told = f"Version {plan.version} was published"
    lines = [words for _, words in await plans.read_log(tx, plan.subject)]
    return next((words for words in lines if words.startswith(told)), f"{told}.")


async def _former_self(tx: Tx, app: str, plan: Plan) -> Published | None:
    named = await plans.lock(tx, app, plan.name)
    origin = await plans.lock(tx, app, plan.renamed_from) if plan.renamed_from else None
    if named and origin and named.name != origin.name and not origin.retired:
        raise NotAllowed(f"{origin.called} cannot be renamed, as the name {plan.name} is taken")
    if named and named.called not in (plan.name, plan.renamed_from):
        raise NotAllowed(f"{plan.name} was renamed to {named.called}; publish it under that name")
    return named or origin


async def _refuse_twin(tx: Tx, new: Published) -> None:
    """A plan that starts by itself, with only its name changed, would do everything twice."""
    plan = stored_plan(new.definition)
    if (plan.schedule or plan.trigger) and "run.plan" not in new.definition:
        for other in await plans.find(tx, new.app):
            shape = stored_plan(other.definition)
            same = all(getattr(shape, n) == getattr(plan, n) for n in _WHAT_IT_DOES)
            if same and not other.retired:
                raise NotAllowed(
                    f"{plan.name} does all that {shape.name} does, at the same times, so it would "
                    f"all happen twice. To rename the plan, add `renamed_from: {shape.name}`"
                )


async def _store(
    session: Session, plan: Published, former: Published | None, text: str, by: Signature
) -> None:
    lines = [by.says(f"Version {plan.version} was published")]
    if former is not None and former.called != plan.called:
        await plans.add_name(session.tx, plan)
        lines.insert(0, by.says(f"Renamed from {former.called} to {plan.called}"))
    await plans.add_version(session.tx, plan, text)
    await plans.save(session.tx, plan)
    await plans.write_log(session.tx, plan.subject, session.now, lines)
    await schedules.follow(session, plan, former)


async def rename(session: Session, app: str | None, name: str, to: str, by: Signature) -> Published:
    """Its next version is the present one under the new name."""
    tx, app = session.tx, (await find(session.tx, app, name)).app
    await tx.lock([f"plans/{app}"])
    former = await lock(tx, app, name)
    if former.called == to:
        return former
    definition, text = await plans.version(tx, *former[:3])
    try:
        plan = Plan.model_validate_json(json.dumps(json.loads(definition) | {"name": to}))
    except ValueError:
        raise InvalidInput("a plan's name has up to 64 letters, digits, spaces, - and _") from None
    if any(other.name != former.name for other in await plans.find(tx, app, to)):
        raise NotAllowed(f"{former.called} cannot be renamed, as the name {to} is taken")
    renamed = former._replace(version=former.version + 1, definition=plan.model_dump_json())
    await _store(session, renamed, former, source.renamed(text, to), by)
    return renamed


async def retire(session: Session, app: str | None, name: str, by: Signature) -> None:
    """Nothing starts it until it is published again."""
    plan = await lock(session.tx, app, name)
    if not plan.retired:
        await plans.save(session.tx, retired := plan._replace(retired=True))
        await plans.write_log(session.tx, plan.subject, session.now, [by.says("Retired")])
        await schedules.follow(session, retired, plan)


async def hold(session: Session, app: str | None, name: str, held: bool, by: Signature) -> bool:
    """Whether that changed anything."""
    plan = await lock(session.tx, app, name)
    if (schedule := await schedules.locked(session, plan)) is None:
        raise NotAllowed(f"{plan.called} {'is retired' if plan.retired else 'has no schedule'}")
    return await ticks.hold(session, schedule, held, by)


async def start_by_hand(
    session: Session, registry: Registry, plan: Published, key: str, event: Any, by: Signature
) -> tuple[str, bool]:
    """The run under this key, and whether it is new."""
    payload = None
    if event is not None and plan.starts_on and registry.services.get(DECLARATIONS):
        payload = events.encoded(registry, plan.starts_on, event)
    elif event is not None:
        payload = untyped_payload(event, "the event")
    why = f"by hand{f' by {by.actor}' if by.actor else ''}, under the key {key!r}"
    workflow = run.draft(session, plan, "by hand", key)
    run_id = (await run.start(session, plan, workflow, why, payload, by.actor)).id
    if (is_new := run_id == workflow.id) and plan.retired:  # a repeat still gets its answer
        raise NotAllowed(f"{plan.called} is retired; publish it again to start it")
    if not is_new and (row := await runs.get(session.tx, run_id)):
        first, _ = plain(row.events_text).get("", (None, ()))
        already = f"the key {key!r} has already started a run of {plan.called}"
        events.require_same(_compared(first), _compared(payload and payload.text), already)
    return run_id, is_new


def _compared(event: str | None) -> dict[str, str]:
    """What `require_same` compares. An event given by hand may lack fields, or be absent."""
    if event is not None and event.startswith("{"):
        return {"event": "fields", **digests(event)}
    return {"event": event or ""}
