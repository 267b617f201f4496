"""An app's inboxes with their latest messages, and its standby peers with their backlogs."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from semel.core.record import Record
from semel.inbox.door import INBOXES
from semel.inbox.source import Webhook
from semel.inbox.tables import markers, peers
from semel.inbox.tables.letters import INBOX_PREFIX
from semel.operations.counters import Counters, Dated
from semel.runtime.engine import Engine
from semel.store import attention, browsing
from semel.store.database import Tx


class InboxStatus(NamedTuple):
    name: str
    action: str
    kind: str  # the class of its source
    is_webhook: bool
    recent: list[browsing.Listed]


class Outbox(NamedTuple):
    """The markers that a peer has yet to be sent."""

    unsent: int
    oldest: Record | None


class Status(NamedTuple):
    sources: list[InboxStatus]
    peers: list[tuple[peers.Peer, Dated[Outbox]]]
    peer_group: peers.PeerGroup


async def status(engine: Engine, counters: Counters, most_messages: int) -> Status:
    app, group = engine.registry.name, peers.group_in(engine.ledger.policy)

    async def inbox(tx: Tx, name: str, source: object) -> InboxStatus:
        action = INBOX_PREFIX + name
        filters = browsing.Filters(app, action=engine.stored_name(action))
        found = await browsing.find(tx, filters, None, most_messages, 10 * most_messages)
        kind, is_webhook = type(source).__name__, isinstance(source, Webhook)
        return InboxStatus(name, action, kind, is_webhook, found.commands)

    async def outbox(peer: str, tx: Tx) -> tuple[Outbox, int]:
        head = await attention.lane_head(tx, app, markers.lane(peer))
        queued = await attention.queued_in(tx, app, markers.lane(peer))
        return Outbox(queued + (head is not None), head), queued

    async def sources(tx: Tx) -> list[InboxStatus]:
        declared = engine.registry.services.get(INBOXES) or {}
        return [await inbox(tx, name, each.source) for name, each in declared.items()]

    outboxes = [
        (peer, await counters.latest(engine, f"peer/{peer.name}", partial(outbox, peer.name)))
        for peer in (group.peers if group.app == app else ())
    ]
    return Status(await engine.ledger.read(sources), outboxes, group)
