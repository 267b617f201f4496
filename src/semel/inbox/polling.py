"""Keeps a polling source connected for as long as this machine works and is not on standby."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence

from semel.core.durations import backoff_seconds
from semel.core.errors import Error, InvalidInput, ShuttingDown
from semel.inbox import readiness
from semel.inbox.intake import Inbox, OnStandby
from semel.inbox.message import Message
from semel.inbox.source import Poller
from semel.inbox.tables import peers
from semel.kernel import Engine, describe
from semel.loops import in_background

log = logging.getLogger("semel")

_POLL_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15.0


@contextlib.asynccontextmanager
async def service(inbox: Inbox, source: Poller) -> AsyncIterator[None]:
    async with in_background(_poll_while_active(inbox, source, inbox.binding.current())):
        yield


async def _poll_while_active(inbox: Inbox, source: Poller, engine: Engine) -> None:
    while True:
        await _wait_until(engine, active=True)
        # A poll left open on a standby would take messages from the active machine.
        async with in_background(_keep_polling(inbox, source, engine)):
            await _wait_until(engine, active=False)


async def _wait_until(engine: Engine, *, active: bool) -> None:
    while True:
        with contextlib.suppress(Error):  # the ledger logs its own outage
            peer_group = peers.group_in(await engine.ledger.refresh_policy())
            working = engine.worker is not None and engine.worker.accepting
            working = working and not readiness.is_catching_up(engine)
            if (working and peer_group.takes_messages(engine.scope)) == active:
                return
        await asyncio.sleep(_POLL_SECONDS)


async def _keep_polling(inbox: Inbox, source: Poller, engine: Engine) -> None:
    failures, logged = 0, ""

    async def store(messages: Sequence[Message]) -> None:
        nonlocal failures
        await inbox.store(engine, messages)
        if failures:
            log.warning("inbox %s receives again", inbox.name)
        failures = 0

    while True:
        try:
            await source.poll(store)
        except (OnStandby, ShuttingDown):
            pass
        except Exception as error:
            # A wrong setting needs a person, so it is logged even in the middle of an outage.
            if not failures or (isinstance(error, InvalidInput) and describe(error) != logged):
                log.warning("inbox %s cannot receive: %r", inbox.name, logged := describe(error))
            failures += 1
        await asyncio.sleep(min(backoff_seconds(failures, _POLL_SECONDS), _LONGEST_PAUSE_SECONDS))
