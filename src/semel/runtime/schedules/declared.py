"""`app.schedule`: a schedule that the app's code declares."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput
from semel.core.intake import Draft
from semel.core.limits import checked_name
from semel.core.payload import masked
from semel.core.record import Record
from semel.core.signals import Refused
from semel.runtime.app_ledger import AppLedger
from semel.runtime.context import Context, context_state
from semel.runtime.declaration import Declaration
from semel.runtime.definition import Definition
from semel.runtime.invoke import describe, is_async
from semel.runtime.registry import Registry, is_built_in
from semel.runtime.request import Request
from semel.runtime.schedules import cron, ticks
from semel.runtime.services import ServiceKey
from semel.store import rows, schedules
from semel.store.schedules import Schedule
from semel.store.session import Session

Args = Mapping[str, Any] | Callable[[datetime], Mapping[str, Any]] | None

TICK_PREFIX = "semel.schedule."
MOST_SCHEDULES = 1_000
NAME_CHARS = 200  # so that a key, which adds a time, stays within its limit

DECLARED = ServiceKey[dict[str, "Declared"]]()


class Declared:
    """One schedule of an action, as this process's code has it."""

    def __init__(self, action: Definition, args: Args, row: Schedule) -> None:
        self.action, self.args, self.row = action, args, row

    async def tick(self, ctx: Context, of: str, at: float) -> str:
        """One tick of a schedule."""
        attempt = context_state(ctx).own_attempt("tick")

        async def job(session: Session) -> str | None:
            schedule = await schedules.get(session.tx, self.row.app, of, lock=True)
            if schedule is None or schedule.tick_action != self.row.tick_action:
                return None
            problem = await ticks.fire(session, schedule, ActionTarget(attempt.app, self), at)
            if problem is not None:  # no command was made, so hooks must hear of the tick itself
                (await session.get(attempt.record.id)).facts.silent = False
            return problem

        if problem := await attempt.ledger.transact(job, repeatable=True):
            raise Refused(problem, code="error")
        return cron.spelled(at)


class ActionTarget:
    def __init__(self, engine: AppLedger, declared: Declared) -> None:
        self._engine, self._action, self._args = engine, declared.action, declared.args

    def draft(self, session: Session, schedule: Schedule, instant: float) -> Draft:
        args = self._args or {}
        if callable(args):
            try:
                args = dict(args(datetime.fromtimestamp(instant, ZoneInfo(schedule.timezone))))
            except Exception as error:
                raise InvalidInput(f"its args function failed: {describe(error)}") from None
        key = f"{schedule.name}@{cron.spelled(instant)}"
        request = Request(self._action, key, actor=f"schedule:{schedule.name}")
        return request.draft(self._engine, request.encode((), dict(args))[0])

    async def under_way(self, session: Session, schedule: Schedule) -> str | None:
        for last in await rows.by_ids(session.tx, [schedule.command] if schedule.command else []):
            if last.live or not last.settled:
                return f"{self._action.name} {last.key!r} ({last.state})"
        return None

    async def start(self, session: Session, draft: Draft, instant: float) -> Record:
        return (await session.accept([draft]))[0]


def declared_in(registry: Registry) -> Mapping[str, Declared]:
    return registry.services.get(DECLARED) or {}


def declare(
    registry: Registry,
    action: Definition,
    expression: str,
    *,
    timezone: str,
    args: Args,
    name: str | None,
    grace: Duration,
    missed: str,
    overlap: str,
) -> None:
    known, name = declared_in(registry), _checked_name(action.name if name is None else name)
    if name in known:
        raise InvalidInput(f"the schedule {name!r} is already declared; give each its own name=")
    if len(known) >= MOST_SCHEDULES:
        raise InvalidInput(f"the app already has the limit of {MOST_SCHEDULES:,} schedules")
    try:
        if is_built_in(action.name):
            raise InvalidInput(f"{action.name} is one of semel's own actions")
        timing = (checked_name(expression, "cron"), checked_name(timezone, "timezone"))
        terms = (*timing, seconds(grace, "grace", positive=True), missed, overlap)
        what = (action.name, _shown(action, args), *terms)
        # Workers list their actions in the ledger. With this in the name, the list tells which
        # version of the schedule each has, and only a worker with that version takes its ticks.
        digest = hashlib.sha256(json.dumps(what).encode()).hexdigest()[:8]
        row = Schedule(registry.name, name, *what, f"{TICK_PREFIX}{name}.{digest}")
        if next(cron.fire_times(row, 0.0), None) is None:
            raise InvalidInput(f"{expression!r} never fires")
    except InvalidInput as error:
        raise InvalidInput(f"the schedule {name!r}: {error}") from None
    declared = Declared(action, args if callable(args) else dict(args or {}), row)
    registry.services[DECLARED] = {**known, name: declared}  # other threads may be reading it
    registry.add(Definition(row.tick_action, declared.tick, Declaration(ticks.TICK_TERMS)))


def _checked_name(name: object) -> str:
    checked = checked_name(name, "a schedule's name")
    if ":" in checked or len(checked) > NAME_CHARS:  # a door's schedules have a colon in theirs
        raise InvalidInput(
            f"a schedule's name has no colon and at most {NAME_CHARS} characters, "
            f"unlike {checked!r:.80}; give another as name="
        )
    return checked


def _shown(action: Definition, args: object) -> str | None:
    """Check the arguments now, and give them as viewers may see them. None for a function."""
    if callable(args) and not is_async(args):
        try:
            inspect.signature(args).bind(None)
        except TypeError:  # it would fail only at its first tick, perhaps a month from now
            raise InvalidInput("the args function must take the tick's time") from None
        except ValueError:  # a built-in may not say what it takes
            pass
        return None
    if not isinstance(args, Mapping | None):
        raise InvalidInput("args must be a mapping, or a plain function of the tick's time")
    payload, _ = action.codec.encode_args(dict(args or {}))
    values = masked(payload.text, payload.secrets)
    return json.dumps({n: values[n] for n in values if n in (args or ())}, sort_keys=True)
