"""A remote backend's word on a command, which it knows only by the token that it was sent."""

from typing import Annotated, get_args

from fastapi import APIRouter, Path, Request, Response

from semel.core import identity, reports
from semel.core.errors import NotFound
from semel.core.payload import Payload
from semel.core.record import Record
from semel.runtime import classify, deciding, recovery
from semel.runtime.engine import Engine
from semel.store import rows
from semel.store.session import Session
from semel.web.api import models, wire
from semel.web.api.access import Caller
from semel.web.api.failures import AttemptUnderWay
from semel.web.api.finder import Finder
from semel.web.api.keyed import Answer, Decision, decide_once
from semel.web.api.openapi import takes
from semel.web.api.runner import runner_state

router = APIRouter(tags=["commands"])

REPORT_ACTION = "semel.report"


@router.post(
    "/api/outcomes/{token}",
    response_model=models.RunnerState,
    openapi_extra=takes(models.OutcomeReport),
)
async def report_outcome(
    access: Caller,
    request: Request,
    token: Annotated[str, Path(pattern="^[0-9a-f]{32}$", description="The command's `ctx.token`.")],
) -> Response:
    """Say what became of a command's effect. The first report counts, and repeats replay."""
    engine = access.engine
    finder: Finder = request.app.state.finder
    report = await wire.read_model(request, models.OutcomeReport)
    command = await _reported_before(engine, token) or await finder.find(engine, token)

    async def step(session: Session) -> Answer:
        record = (await session.load([command])).get(command) if command else None
        # A workflow has no effect of its own, and to finish it would drop its remaining steps.
        if record is None or record.terms.workflow or token not in _tokens_of(record):
            raise NotFound(f"no command with the token {token} awaits an outcome")
        if record.live:
            await recovery.recover_one(session, engine, record)
        by = deciding.signature(access.actor, report.note, None)
        if report.outcome == "happened":
            result, why = _result_of(engine, record, report.result)
            reports.happened(record, token, result, why, by, session.now)
        elif not reports.did_not_happen(record, token, by, session.now):
            raise AttemptUnderWay
        return Answer(200, runner_state(record))

    # Each outcome has a key of its own. Under one key, an early "did not happen" would silence
    # the news that a retry, which carries the same token, did happen.
    decision = Decision(
        REPORT_ACTION,
        f"{token}/{report.outcome}",
        access.actor,
        request={"result": report.result},
        shown={"outcome": report.outcome, "command": command},
        if_reused="this token was already reported with another result, and that one stands",
    )
    return await decide_once(engine, decision, step)


async def _reported_before(engine: Engine, token: str) -> str | None:
    keys = [(engine.registry.name, REPORT_ACTION, f"{token}/{o}") for o in get_args(models.Outcome)]
    for report in (
        await engine.ledger.read(lambda tx: rows.by_keys(tx, keys), quick=True)
    ).values():
        if args := engine.view(report).args:
            return str(args["command"])
    return None


def _tokens_of(record: Record) -> list[str]:
    named = record.app, record.action, record.key
    return [identity.token(*named, generation) for generation in range(record.generation + 1)]


def _result_of(engine: Engine, record: Record, value: object) -> tuple[Payload | None, str | None]:
    """A result that does not fit is no reason to doubt that the effect happened."""
    if action := engine.action_of(record):
        return classify.stored_result(action.codec, value, from_outside=True)
    return None, "It was reported as happened to a server that does not know its action."
