"""A remote backend's report on a command, which it knows only by the token that it was sent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

from semel.core import reports
from semel.core.errors import NotAllowed, NotFound
from semel.core.payload import Payload
from semel.core.record import Record
from semel.operations.finder import Finder
from semel.operations.keyed import Answer, KeyedRequest, apply_once
from semel.runtime import classify, deciding, recovery
from semel.runtime.engine import Engine
from semel.store import rows
from semel.store.session import Session

REPORT_ACTION = "semel.report"
Outcome = Literal["happened", "did-not-happen"]


class AttemptUnderWay(NotAllowed):
    """The handler is still running and may yet act; send the report again once it has ended."""


class OutcomeReport(NamedTuple):
    token: str
    outcome: Outcome
    result: Any
    actor: str
    note: str | None


async def report_once(
    engine: Engine, finder: Finder, report: OutcomeReport, render: Callable[[Record], Answer]
) -> Answer:
    """The first report of each outcome counts, and repeats get the answer that it got."""
    token = report.token
    command = await _reported_before(engine, token) or await finder.find(engine, token)

    async def step(session: Session) -> Answer:
        record = (await session.load([command])).get(command) if command else None
        # A workflow has no effect of its own, and to finish it would drop its remaining steps.
        if record is None or record.terms.workflow or token not in record.tokens:
            raise NotFound(f"no command with the token {token} awaits an outcome")
        if record.live:
            await recovery.recover_one(session, engine, record)
        by = deciding.signature(report.actor, report.note, None)
        if report.outcome == "happened":
            result, why = _result_of(engine, record, report.result)
            reports.happened(record, token, result, why, by, session.now)
        elif not reports.did_not_happen(record, token, by, session.now):
            raise AttemptUnderWay
        return render(record)

    # Each outcome has a key of its own. Under one key, an early "did not happen" would silence
    # the news that a retry, which carries the same token, did happen.
    keyed = KeyedRequest(
        REPORT_ACTION,
        f"{token}/{report.outcome}",
        report.actor,
        request={"result": report.result},
        shown={"outcome": report.outcome, "command": command},
        if_reused="this token was already reported with another result, and that one stands",
    )
    return await apply_once(engine, keyed, step)


async def _reported_before(engine: Engine, token: str) -> str | None:
    keys = [(engine.registry.name, REPORT_ACTION, f"{token}/{o}") for o in get_args(Outcome)]
    found = await engine.ledger.read(lambda tx: rows.by_keys(tx, keys), quick=True)
    for report in found.values():
        if args := engine.view(report).args:
            return str(args["command"])
    return None


def _result_of(engine: Engine, record: Record, value: object) -> tuple[Payload | None, str | None]:
    """A result that does not fit is no reason to doubt that the effect happened."""
    if action := engine.action_of(record):
        return classify.stored_result(action.codec, value, from_outside=True)
    return None, "It was reported as happened to a server that does not know its action."
