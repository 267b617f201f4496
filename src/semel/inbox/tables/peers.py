"""This machine and its standbys. Writers cache them, so a change needs `mark_policy_changed`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from semel.kernel import Policy, Tx


class Peer(NamedTuple):
    name: str
    address: str
    public_key: str
    epoch: int = 0  # the highest that it has reported
    revoked_at: float | None = None


@dataclass(frozen=True)
class PeerGroup:
    """Where this machine stands among its peers. Before `semel peer init` it has no `app`."""

    app: str | None = None
    public_key: str = ""
    epoch: int = 0
    demoted: bool = False
    peers: tuple[Peer, ...] = ()

    @cached_property
    def trusted(self) -> dict[str, Peer]:
        return {peer.name: peer for peer in self.peers if peer.revoked_at is None}

    @cached_property
    def highest_epoch(self) -> int:
        return max([self.epoch, *(peer.epoch for peer in self.peers)])

    def takes_messages(self, app: str | None) -> bool:
        return app != self.app or not (self.demoted or self.highest_epoch > self.epoch)


def group_in(policy: Policy) -> PeerGroup:
    """As the ledger has cached it."""
    return policy.part(PeerGroup) or PeerGroup()


async def load(tx: Tx) -> PeerGroup:
    found = await tx.rows("SELECT app, public_key, epoch, demoted FROM semel_identity")
    if not found:
        return PeerGroup()
    app, public_key, epoch, demoted = found[0]
    peers = await tx.rows(
        "SELECT name, address, public_key, epoch, revoked_at FROM semel_peers ORDER BY name"
    )
    return PeerGroup(app, public_key, epoch, bool(demoted), tuple(Peer(*row) for row in peers))


async def create_identity(tx: Tx, app: str, private_key: str, public_key: str) -> None:
    await tx.run(
        "INSERT INTO semel_identity VALUES (1, ?, ?, ?, 0, 0)", app, private_key, public_key
    )


async def private_key(tx: Tx) -> str:
    key: str = await tx.value("SELECT private_key FROM semel_identity")
    return key


async def set_role(tx: Tx, epoch: int, *, demoted: bool) -> None:
    await tx.run("UPDATE semel_identity SET epoch = ?, demoted = ?", epoch, int(demoted))


async def save(tx: Tx, peer: Peer) -> None:
    await tx.run(
        "INSERT INTO semel_peers VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE"
        " SET address = excluded.address, public_key = excluded.public_key,"
        " epoch = excluded.epoch, revoked_at = excluded.revoked_at",
        *peer,
    )
