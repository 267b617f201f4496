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
    claimed: int = 0  # the highest epoch that it has reported without being demoted


@dataclass(frozen=True)
class PeerGroup:
    """Where this machine stands among its peers. Before `semel peer init` it has no `app`."""

    app: str | None = None
    public_key: str = ""
    epoch: int = 0
    demoted: bool = False
    peers: tuple[Peer, ...] = ()
    failover_seconds: float | None = None  # the silence after which it promotes itself
    shares_history: bool = False  # whether its markers carry messages and replies

    @cached_property
    def trusted(self) -> dict[str, Peer]:
        return {peer.name: peer for peer in self.peers if peer.revoked_at is None}

    @cached_property
    def highest_epoch(self) -> int:
        return max([self.epoch, *(peer.epoch for peer in self.peers)])

    @cached_property
    def is_outranked(self) -> bool:
        """The higher epoch wins. Of two that were promoted to the same, the greater key does."""
        tied = (peer for peer in self.trusted.values() if 0 < peer.claimed == self.epoch)
        return self.highest_epoch > self.epoch or any(p.public_key > self.public_key for p in tied)

    def takes_messages(self, app: str | None) -> bool:
        return app != self.app or not (self.demoted or self.is_outranked)

    def failover_for(self, app: str | None) -> float | None:
        return self.failover_seconds if app == self.app and self.trusted else None


def group_in(policy: Policy) -> PeerGroup:
    """As the ledger has cached it."""
    return policy.part(PeerGroup) or PeerGroup()


async def load(tx: Tx) -> PeerGroup:
    found = await tx.rows("SELECT app, public_key, epoch, demoted FROM semel_identity")
    if not found:
        return PeerGroup()
    app, public_key, epoch, demoted = found[0]
    rows = await tx.rows(
        "SELECT p.name, address, public_key, p.epoch, revoked_at, coalesce(c.epoch, 0)"
        " FROM semel_peers AS p LEFT JOIN semel_peer_claims AS c ON c.name = p.name ORDER BY p.name"
    )
    options = await tx.rows("SELECT failover_seconds, shares_history FROM semel_standby_options")
    failover_seconds, shares_history = options[0] if options else (None, False)
    peers = tuple(Peer(*row) for row in rows)
    return PeerGroup(
        app, public_key, epoch, bool(demoted), peers, failover_seconds, bool(shares_history)
    )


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
        *(peer.name, peer.address, peer.public_key, peer.epoch, peer.revoked_at),
    )


async def raise_epoch(tx: Tx, name: str, epoch: int, *, claims: bool) -> None:
    await tx.run(
        "UPDATE semel_peers SET epoch = ? WHERE name = ? AND epoch < ?", epoch, name, epoch
    )
    if claims:
        await tx.run(
            "INSERT INTO semel_peer_claims VALUES (?, ?) ON CONFLICT (name) DO UPDATE"
            " SET epoch = excluded.epoch WHERE semel_peer_claims.epoch < excluded.epoch",
            *(name, epoch),
        )


async def drop_claim(tx: Tx, name: str) -> None:
    await tx.run("DELETE FROM semel_peer_claims WHERE name = ?", name)


async def set_options(tx: Tx, failover_seconds: float | None, shares_history: bool) -> None:
    await tx.run("DELETE FROM semel_standby_options")
    await tx.run(
        "INSERT INTO semel_standby_options VALUES (1, ?, ?)", failover_seconds, int(shares_history)
    )
