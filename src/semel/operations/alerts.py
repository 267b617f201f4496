"""Looks for what has newly come to need a person, and has one alert sent about all of it.

The ledger says what needs a person and what has been told, so it does not matter which process
caused it, or whether any worker was running at the time.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from semel.alerts import tables
from semel.alerts.door import Alerts
from semel.alerts.door import alerts_of as alerts_of
from semel.alerts.door import configured as configured
from semel.alerts.messages import Need
from semel.core.errors import Error
from semel.core.record import Record
from semel.loops import in_background
from semel.operations.findings import Finding
from semel.operations.needs import survey
from semel.runtime.binding import Binding
from semel.runtime.engine import Engine
from semel.store.database import Tx
from semel.store.session import Session

log = logging.getLogger("semel")

LOOK_SECONDS = 5.0
GATHER_SECONDS = 60.0  # the longest that an alert waits while more keeps coming
REPEAT_SECONDS = 600.0  # between alerts of one kind, while the last one's subjects still wait
_LEAVING_SECONDS = 20.0
_MOST_SHARE_OF_TIME = 0.02  # on a large ledger, looks are spaced so as to take no more than this


@contextlib.asynccontextmanager
async def service(binding: Binding) -> AsyncIterator[None]:
    announcer = Announcer(await binding.ready(), alerts_of(binding.registry))
    async with in_background(announcer.keep_looking()):
        yield


async def send_before_leaving(engine: Engine, alerts: Alerts) -> None:
    """For a run from cron, with no worker beside it. What it cannot send stays pending."""
    with contextlib.suppress(Error, TimeoutError):
        async with asyncio.timeout(_LEAVING_SECONDS):
            for record in await Announcer(engine, alerts).look(is_the_last=True):
                while not record.attempt or record.live:
                    record = await engine.ledger.changed(record.id, record.version)


class Announcer:
    def __init__(self, engine: Engine, alerts: Alerts) -> None:
        self._engine, self._alerts = engine, alerts
        self._seen: set[tuple[str, str]] = set()  # at the last look, and not told yet
        self._gathering_since = 0.0

    async def keep_looking(self) -> None:
        monotonic = self._engine.host.monotonic
        while True:
            began = monotonic()
            try:
                await self.look()
            except Error as error:
                log.debug("the look for alerts is put off: %s", error)
            except Exception:
                log.exception("the look for alerts failed")
            took = min(monotonic() - began, 1.0)
            await asyncio.sleep(max(LOOK_SECONDS, took / _MOST_SHARE_OF_TIME))

    async def look(self, *, is_the_last: bool = False) -> list[Record]:
        """Returns the alerts that it accepted. At its last look, a process holds nothing back."""
        engine, app = self._engine, self._engine.registry.name

        async def read(tx: Tx) -> tuple[float, list[Need], tables.Told]:
            needs = await survey(tx, engine, waits_for_checks=not is_the_last)
            return await tx.now(), needs, await tables.told(tx, app)

        now, needs, told = await engine.ledger.read(read)
        # One that is left to its check has no kind, and may have been told of all the same.
        present = {(need.kind or "doubts", need.subject) for need in needs}
        over = told.keys() - present
        lately = {
            k for (k, s), at in told.items() if abs(now - at) < REPEAT_SECONDS and (k, s) in present
        }
        news = [need for need in needs if need.kind and need[:2] not in told]
        if not is_the_last:
            news = self._if_complete([need for need in news if need.kind not in lately])
        if not (news or over):
            return []

        async def step(session: Session) -> list[Record]:
            await session.tx.lock([f"alerts/{app}"])
            await tables.forget_told(session.tx, app, over, now + 1e-3)
            already = await tables.told(session.tx, app)  # another worker may have been quicker
            ours = [need for need in news if need[:2] not in already]
            return await self._alerts.announce(session, engine, ours) if ours else []

        return await engine.ledger.transact(step, repeatable=True)

    def _if_complete(self, news: list[Need]) -> list[Need]:
        """Nothing while more keeps coming, so that an outage makes one message and not sixty."""
        now, subjects = self._engine.host.monotonic(), {need[:2] for need in news}
        if not self._seen:
            self._gathering_since = now
        is_growing = bool(subjects - self._seen) and now < self._gathering_since + GATHER_SECONDS
        self._seen = subjects if is_growing else set()
        return [] if is_growing else news


async def findings(tx: Tx, app: str | None) -> list[Finding]:
    if not (count := await tables.undelivered(tx, app)):
        return []
    remedy = "Try the addresses with `semel alerts test`."
    return [Finding("alerts", "warning", f"Alerts that have not got through: {count:,}.", remedy)]
