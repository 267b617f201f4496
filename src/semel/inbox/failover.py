"""A standby that promotes itself, and a machine that catches up when it returns.

This is no consensus. Machines that cannot reach each other both receive, and the epochs decide
which of them stops once they can.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

from semel.core.errors import Error
from semel.inbox import epochs
from semel.inbox.readiness import Readiness
from semel.inbox.sending import BATCH_MARKERS, Undelivered
from semel.inbox.tables import markers, peers
from semel.inbox.tables.peers import Peer, PeerGroup
from semel.kernel import Binding, Engine, Session
from semel.loops import in_background

if TYPE_CHECKING:
    from semel.inbox.status import Status

log = logging.getLogger("semel")

# Shares of the failover time. A receiver must miss at least two questions to be given up.
_PAUSE_SHARE = 0.2
_ANSWER_SHARE = 0.3
_SHORT_PAUSE_SECONDS = 0.2


@contextlib.asynccontextmanager
async def service(binding: Binding, readiness: Readiness) -> AsyncIterator[None]:
    try:
        async with in_background(Watch(binding.current(), readiness).run()):
            yield
    finally:
        readiness.caught_up = False


class Watch:
    """Each worker has one. Times are by its monotonic clock, so none outlasts the process."""

    def __init__(self, engine: Engine, readiness: Readiness) -> None:
        self._engine, self._readiness, self._now = engine, readiness, engine.host.monotonic
        self._was_receiving = False
        self._silent: set[str] = set()
        self._latest: dict[str, Status] = {}
        self._begin_catching_up()

    def _begin_catching_up(self) -> None:
        self._readiness.caught_up = False
        self._readiness.note_life()
        self._returned_at = self._receiver_heard_at = self._now()
        self._heard_at: dict[str, float] = {}
        self._done_with: set[str] = set()
        self._has_complained = False

    async def run(self) -> None:
        while True:
            # Each heartbeat refreshes the cached policy, so while this is off it reads nothing.
            group = peers.group_in(self._engine.ledger.policy)
            seconds = group.failover_for(self._engine.scope)
            if seconds is None:
                self._begin_catching_up()
                self._readiness.caught_up = True
            else:
                try:
                    await self._round(seconds)
                except Exception as error:
                    if not isinstance(error, Error):  # the ledger logs its own outage
                        log.exception("watching the peers failed")
            await self._pause(group, seconds or 0.0)

    async def _pause(self, group: PeerGroup, seconds: float) -> None:
        """Sleep in short steps, so that a new setting or epoch is noticed at once."""
        ledger, readiness = self._engine.ledger, self._readiness
        ends_at = self._now() + _PAUSE_SHARE * seconds
        await asyncio.sleep(_SHORT_PAUSE_SECONDS)
        while (left := ends_at - self._now()) > 0 and peers.group_in(ledger.policy) == group:
            if not readiness.caught_up or readiness.was_away(seconds):
                return
            await asyncio.sleep(min(left, _SHORT_PAUSE_SECONDS))

    async def _look(self, seconds: float) -> PeerGroup | None:
        """Where this machine stands. None if it must catch up anew, or has another time now."""
        group = peers.group_in(await self._engine.ledger.refresh_policy())
        if group.failover_for(self._engine.scope) != seconds:
            return None
        receives = group.takes_messages(self._engine.scope)
        deposed = self._was_receiving and not (receives or group.demoted)
        self._was_receiving = receives
        if deposed or self._readiness.was_away(seconds):
            self._begin_catching_up()
            return None
        self._readiness.note_life()
        return group

    async def _round(self, seconds: float) -> None:
        ledger, app = self._engine.ledger, self._engine.registry.name
        if (group := await self._look(seconds)) is None:
            return
        unfinished: Sequence[tuple[str, str]] = ()
        if not self._readiness.caught_up:
            unfinished = await ledger.read(lambda tx: markers.unfinished(tx, app, BATCH_MARKERS))
        if (heard := await self._ask_all(group, seconds, unfinished)) is None:
            return

        async def record(session: Session) -> None:
            for name, status in heard.items():
                await epochs.hear(session, name, status.epoch, demoted=status.demoted)

        if any(epochs.is_news(group.trusted[n], s.epoch, s.demoted) for n, s in heard.items()):
            await ledger.transact(record, repeatable=True)
        if (group := await self._look(seconds)) is None:
            return
        self._latest |= heard
        self._heard_at |= dict.fromkeys(heard, self._now())
        if self._was_receiving or any(status.receiving for status in heard.values()):
            self._receiver_heard_at = self._now()
        if not self._readiness.caught_up:
            self._see_if_caught_up(group, heard, seconds)
        if self._readiness.caught_up and self._should_promote(group, seconds):
            await self._promote(group, seconds)

    async def _ask_all(
        self, group: PeerGroup, seconds: float, unfinished: Sequence[tuple[str, str]]
    ) -> dict[str, Status] | None:
        """None if a setting or an epoch changes meanwhile, which must not wait on a silent peer."""
        asking = {
            name: asyncio.create_task(self._ask(group, peer, seconds, unfinished))
            for name, peer in group.trusted.items()
        }
        try:
            while (await asyncio.wait(asking.values(), timeout=_SHORT_PAUSE_SECONDS))[1]:
                if peers.group_in(self._engine.ledger.policy) != group:
                    return None
        finally:
            for task in asking.values():
                task.cancel()
            await asyncio.gather(*asking.values(), return_exceptions=True)
        return {name: status for name, task in asking.items() if (status := task.result())}

    async def _ask(
        self, group: PeerGroup, peer: Peer, seconds: float, unfinished: Sequence[tuple[str, str]]
    ) -> Status | None:
        from semel.inbox.status import ask

        flush = not self._readiness.caught_up or peer.name in self._silent
        patience = _ANSWER_SHARE * seconds
        try:
            status = await ask(
                self._engine, group, peer, patience, flush=flush, unfinished=unfinished
            )
        except Undelivered as error:
            if peer.name not in self._silent:
                log.warning("peer %s does not answer: %r", peer.name, str(error))
            self._silent.add(peer.name)
            return None
        if peer.name in self._silent:
            log.warning("peer %s answers again", peer.name)
        self._silent.discard(peer.name)
        return status

    def _see_if_caught_up(self, group: PeerGroup, heard: dict[str, Status], seconds: float) -> None:
        now = self._now()
        is_late = now - self._returned_at >= seconds
        for name in group.trusted:
            if (status := heard.get(name)) is None:
                is_done = now - self._heard_at.get(name, self._returned_at) >= seconds
            else:  # its copy of a message may be stuck for days, so that wait has an end
                is_done = status.flushed and (is_late or not status.busy)
            if is_done:
                self._done_with.add(name)
        if not (waiting := group.trusted.keys() - self._done_with):
            self._readiness.caught_up = True
            log.info("this machine has caught up with its peers, and begins its work")
        elif is_late and not self._has_complained:
            self._has_complained = True
            text = "this machine begins nothing until it has the markers of %s; can they reach it?"
            log.warning(text, ", ".join(sorted(waiting)))

    def _should_promote(self, group: PeerGroup, seconds: float) -> bool:
        if self._was_receiving:
            # Every machine begins at epoch 0, so a receiver needs a higher one to outrank the rest.
            return group.epoch == 0
        if self._now() - self._receiver_heard_at < seconds:
            return False
        # Of the standbys that hear each other, only the one with the lowest epoch promotes itself.
        rivals = [
            (self._latest[name].epoch, group.trusted[name].public_key)
            for name, at in self._heard_at.items()
            if name in group.trusted and self._now() - at < seconds and self._latest[name].candidate
        ]
        return all((group.epoch, group.public_key) < rival for rival in rivals)

    async def _promote(self, seen: PeerGroup, seconds: float) -> None:
        async def step(session: Session, group: PeerGroup) -> int | None:
            return await epochs.promote(session, group) if group == seen else None

        if (epoch := await epochs.change(self._engine, step)) and not self._was_receiving:
            text = "no peer has been receiving for %g s, so this machine does, at epoch %d"
            log.warning(text, seconds, epoch)
