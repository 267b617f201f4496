"""What the inbox must do when any process changes the ledger, with or without the app's code."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType

from semel.core.decisions import why_not_retryable
from semel.core.errors import NotAllowed
from semel.core.record import Record
from semel.inbox.tables import bodies, history, letters, markers, peers
from semel.inbox.tables.peers import PeerGroup
from semel.kernel import Extension, Transaction, Tx


class InboxExtension(Extension[PeerGroup]):
    action_prefixes = (letters.INBOX_PREFIX,)
    private_columns = MappingProxyType(
        {"semel_message_bodies": ("data",), "semel_peer_history": ("data",)}
    )
    payload_tables = ("semel_peer_history",)
    origin_key = markers.ORIGIN
    needs_a_person = MappingProxyType({"letters": letters.WAITING})

    async def load_policy(self, tx: Tx) -> PeerGroup:
        return await peers.load(tx)

    def watches(self, part: PeerGroup) -> bool:
        return bool(part.trusted)

    async def on_state_change(
        self, transaction: Transaction, part: PeerGroup, records: Sequence[Record]
    ) -> None:
        now, new_id = transaction.now, transaction.host.new_id
        queued = [each for r in records for each in markers.following(r, part, now, new_id)]
        if queued:
            await transaction.insert(queued)

    async def on_prune(self, tx: Tx, commands: list[str], *, forget: bool) -> None:
        await bodies.drop(tx, commands)
        await history.drop(tx, commands)

    def check_retry(self, record: Record, *, corrected: bool) -> None:
        from_peer = record.args is None and record.facts.door.get(markers.RECEIVED)
        if from_peer and not corrected and not why_not_retryable(record):
            raise NotAllowed(
                f"{record.action} {record.key!r} was left by a peer's marker; retry it on that peer"
            )
