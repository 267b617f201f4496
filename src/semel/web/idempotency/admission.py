"""The two writes around a handler, with each way that they can fail turned into a response."""

from __future__ import annotations

import logging

from semel.core.errors import Error
from semel.middleware.runner import NotAccepting, Runner
from semel.runtime.attempt import Attempt
from semel.web.idempotency import outcomes
from semel.web.idempotency.outcomes import Ending, unavailable
from semel.web.idempotency.requests import Request
from semel.web.idempotency.responses import Response

log = logging.getLogger("semel")


async def admit(runner: Runner, request: Request, busy_status: int) -> Attempt | Response:
    """The attempt in which to call the handler, or the response to send without calling it."""
    try:
        begun = await runner.begin(request.keyed)
    except NotAccepting as why:
        return unavailable(str(why))
    except Error as error:
        log.warning("a request was turned away: %s", error)
        return unavailable("The ledger did not answer, so the handler was not called.")
    return begun if isinstance(begun, Attempt) else outcomes.answer(request, begun, busy_status)


async def conclude(runner: Runner, attempt: Attempt, ending: Ending) -> Response | None:
    """Write the outcome. Returns what the client gets instead of the handler's response."""
    try:
        await runner.end(attempt, ending.result)
    except Error:
        return unavailable("The handler has run, but the ledger has not recorded its outcome yet.")
    return ending.instead
