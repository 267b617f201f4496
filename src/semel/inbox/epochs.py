"""Who receives: raising our own epoch, and hearing of a peer's."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from semel import kernel
from semel.inbox.tables import markers, peers
from semel.inbox.tables.peers import Peer, PeerGroup
from semel.kernel import Engine, Session

log = logging.getLogger("semel")

T = TypeVar("T")


async def change(engine: Engine, step: Callable[[Session, PeerGroup], Awaitable[T]]) -> T:
    async def job(session: Session) -> T:
        await kernel.mark_policy_changed(session.tx)  # first, so that other changes wait for us
        return await step(session, await peers.load(session.tx))

    return await engine.ledger.transact(job)


async def announce(session: Session, app: str, names: Iterable[str]) -> None:
    await session.insert(markers.addressed(app, names, None, session.now, session.host.new_id))


async def promote(session: Session, group: PeerGroup) -> int:
    """A step for `change`. Returns the new epoch, which is above any heard of."""
    await announce(session, group.app or "", group.trusted)
    await peers.set_role(session.tx, group.highest_epoch + 1, demoted=False)
    return group.highest_epoch + 1


def is_news(peer: Peer, epoch: int, demoted: bool) -> bool:
    return epoch > peer.epoch or (not demoted and epoch > peer.claimed)


async def hear(session: Session, name: str, epoch: int, *, demoted: bool) -> None:
    peer = peers.group_in(session.policy).trusted.get(name)
    if peer is None or not is_news(peer, epoch, demoted):
        return
    await kernel.mark_policy_changed(session.tx)
    before = await peers.load(session.tx)
    await peers.raise_epoch(session.tx, name, epoch, claims=not demoted)
    app = before.app
    if before.takes_messages(app) and not (await peers.load(session.tx)).takes_messages(app):
        text = "peer %s holds epoch %d, so this machine takes no more messages"
        session.after_commit.append(lambda: log.warning(text, name, epoch))
