"""Published plans, and what an operator does to one. Each step is part of a transaction."""

from __future__ import annotations

import json
from typing import Any

from semel.core.codec import untyped_payload
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotAllowed, NotFound, Stale
from semel.core.limits import checked_name
from semel.core.payload import digests
from semel.core.spelling import no_such
from semel.kernel import Registry, Session, Tx
from semel.plans import events, run, schedules
from semel.plans.declarations import DECLARATIONS
from semel.plans.model import Plan, stored_plan
from semel.plans.tables import plans, runs
from semel.plans.tables.plans import Published


async def find(tx: Tx, app: str | None, name: str) -> Published:
    found = await plans.find(tx, app, checked_name(name, "the plan's name"))
    if not found:
        known = [plan.name for plan in await plans.find(tx, app)]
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
    former, definition = await plans.lock(session.tx, app, plan.name), plan.model_dump_json()
    if former is not None and former.definition == definition:
        return former
    if by.version not in (None, present := former.version if former else 0):
        raise Stale(f"{plan.name} is at version {present}, not {by.version}; look at it again")
    ticked_at = session.now if plan.schedule else None
    if former is not None and stored_plan(former.definition).schedule == plan.schedule:
        ticked_at = former.ticked_at
    version, held = (former.version + 1, former.held) if former else (1, 0)
    event = plan.trigger.event if plan.trigger else None
    held = held if plan.schedule else 0
    published = Published(app, plan.name, version, event, ticked_at, held, definition)
    await plans.add_version(session.tx, published, text)
    await plans.save(session.tx, published)
    line = by.says(f"Version {version} was published")
    await plans.write_log(session.tx, published.subject, session.now, [line])
    await schedules.arm(session, published)
    return published


async def hold(session: Session, plan: Published, held: bool, by: Signature) -> None:
    """The caller holds the plan's lock."""
    if plan.ticked_at is None:
        raise NotAllowed(f"{plan.name} has no schedule")
    await schedules.set_held(session, plan, held, by.says("Held" if held else "Released"))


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
    run_id, is_new = await run.start(session, plan, "by hand", key, why, payload)
    if not is_new and (row := await runs.get(session.tx, run_id)):
        first, _ = json.loads(row.events_text).get("", (None, ()))
        already = f"the key {key!r} has already started a run of {plan.name}"
        events.require_same(_compared(first), _compared(payload and payload.text), already)
    return run_id, is_new


def _compared(event: str | None) -> dict[str, str]:
    """What `require_same` compares. An event given by hand may lack fields, or be absent."""
    if event is not None and event.startswith("{"):
        return {"event": "fields", **digests(event)}
    return {"event": event or ""}
