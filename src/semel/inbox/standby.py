"""What operators do to a group of standby machines. `failover.py` has what it does itself."""

from __future__ import annotations

import asyncio
from typing import NamedTuple

from semel.connectors.addresses import http_url
from semel.core import decisions
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotFound
from semel.core.rule import FINISHED, Stop
from semel.inbox import epochs, sending, signing
from semel.inbox.door import checked_word
from semel.inbox.tables import markers, peers
from semel.inbox.tables.peers import Peer, PeerGroup
from semel.kernel import Engine, Session, Tx

MOST_PEERS = 16
SHORTEST_FAILOVER_SECONDS = 1.0
LONGEST_FAILOVER_SECONDS = 86_400.0
_POLL_SECONDS = 0.1


class Backlog(NamedTuple):
    peer_group: PeerGroup
    unfinished: int  # messages and replies
    unsent: dict[str, int]  # markers, by peer


def _app_of(peer_group: PeerGroup) -> str:
    if peer_group.app is None:
        raise NotFound("this ledger has no identity yet; run `semel peer init APP` first")
    return peer_group.app


async def init(engine: Engine, app: str) -> str:
    """This machine's public key, made now if it has none."""

    async def step(session: Session, peer_group: PeerGroup) -> str:
        if peer_group.app not in (None, app):
            raise InvalidInput(
                f"this ledger's identity belongs to the app {peer_group.app!r}; "
                f"give {app!r} a ledger of its own"
            )
        if peer_group.app is not None:
            return peer_group.public_key
        private_key, public_key = signing.new_keys()
        await peers.create_identity(session.tx, app, private_key, public_key)
        return public_key

    return await epochs.change(engine, step)


def _checked_address(address: str) -> str:
    is_odd = any(c in "@?# " or not c.isprintable() for c in address)
    if is_odd or len(address) > 1_000 or http_url(address) is None:
        raise InvalidInput(
            "a peer's address is the URL of its server, with no password or query, "
            "such as http://10.0.0.2:8000"
        )
    return address.rstrip("/").removesuffix(sending.PATH)


async def add(engine: Engine, name: str, address: str, key: str) -> None:
    """Trust a peer, or change the address or key of one."""
    peer = Peer(
        checked_word(name, "a peer's name"),
        _checked_address(address),
        signing.checked_public_key(key),
    )

    async def step(session: Session, peer_group: PeerGroup) -> None:
        app, others = (
            _app_of(peer_group),
            [p for p in peer_group.trusted.values() if p.name != name],
        )
        if peer.public_key == peer_group.public_key:
            raise InvalidInput(
                "that is this machine's own key; each needs its own ledger and `semel peer init`"
            )
        if other := next((p for p in others if p.public_key == peer.public_key), None):
            raise InvalidInput(f"the peer {other.name} already has that key")
        if len(others) >= MOST_PEERS:
            raise InvalidInput(f"a machine has at most {MOST_PEERS} peers; revoke one first")
        epoch = next((p.epoch for p in peer_group.peers if p.name == name), 0)
        await peers.save(session.tx, peer._replace(epoch=epoch))
        if peer.public_key not in (p.public_key for p in peer_group.trusted.values()):
            await peers.drop_claim(session.tx, name)  # keys break ties, and this key is new
        if peer_group.epoch:
            await epochs.announce(session, app, [name])

    await epochs.change(engine, step)


async def revoke(engine: Engine, name: str, by: Signature) -> int:
    """Trust a peer no longer. Returns how many markers that were waiting for it are cancelled."""

    async def step(session: Session, peer_group: PeerGroup) -> str:
        app, peer = _app_of(peer_group), next((p for p in peer_group.peers if p.name == name), None)
        if peer is None:
            known = ", ".join(peer_group.trusted) or "none"
            raise NotFound(f"there is no peer {name!r:.80}; this machine has: {known}")
        await peers.save(session.tx, peer._replace(revoked_at=peer.revoked_at or session.now))
        return app

    async def cancel_some(session: Session) -> int:
        waiting = await markers.oldest_unsent(session.tx, app, name, sending.BATCH_MARKERS)
        found = (await session.load(record.id for record in waiting)).values()
        open_ones = [r for r in found if r.state not in FINISHED and r.facts.stop != Stop.CANCELLED]
        for record in open_ones:
            decisions.call_off(record, Stop.CANCELLED, by, session.now)
        return len(open_ones)

    app, cancelled = await epochs.change(engine, step), 0
    while count := await engine.ledger.transact(cancel_some):
        cancelled += count
    return cancelled


async def promote(engine: Engine) -> int:
    """Take messages from now on, under an epoch above any heard of. Returns that epoch."""

    async def step(session: Session, peer_group: PeerGroup) -> int:
        _app_of(peer_group)
        return await epochs.promote(session, peer_group)

    return await epochs.change(engine, step)


async def demote(engine: Engine) -> None:
    """Take no more messages."""

    async def step(session: Session, peer_group: PeerGroup) -> None:
        _app_of(peer_group)
        await peers.set_role(session.tx, peer_group.epoch, demoted=True)

    await epochs.change(engine, step)


async def set_failover(engine: Engine, seconds: float | None) -> None:
    """Have this machine promote itself after so long a silence, or with None no longer."""
    if seconds is not None and not SHORTEST_FAILOVER_SECONDS <= seconds <= LONGEST_FAILOVER_SECONDS:
        raise InvalidInput(f"the failover time must be from 1 s to a day, not {seconds:g} s")

    async def step(session: Session, peer_group: PeerGroup) -> None:
        _app_of(peer_group)
        await peers.set_options(session.tx, seconds, peer_group.shares_history)

    await epochs.change(engine, step)


async def share_history(engine: Engine, shares: bool) -> None:
    async def step(session: Session, peer_group: PeerGroup) -> None:
        _app_of(peer_group)
        await peers.set_options(session.tx, peer_group.failover_seconds, shares)

    await epochs.change(engine, step)


async def backlog(engine: Engine) -> Backlog:
    async def read(tx: Tx) -> Backlog:
        peer_group = await peers.load(tx)
        app = _app_of(peer_group)
        unsent = {name: await markers.count_unsent(tx, app, name) for name in peer_group.trusted}
        return Backlog(peer_group, await markers.count_unmarked(tx, app), unsent)

    return await engine.ledger.read(read)


async def flush(engine: Engine) -> dict[str, str]:
    """Send what waits now, whether or not a worker would. Says why, of each peer that is behind."""
    trouble = {}

    async def catch_up(name: str) -> None:
        try:
            while await sending.send_batch(engine, name):
                pass
        except sending.Undelivered as error:
            trouble[name] = str(error)

    await asyncio.gather(
        *map(catch_up, peers.group_in(await engine.ledger.refresh_policy()).trusted)
    )
    return trouble


async def finish(engine: Engine, seconds: float) -> list[str]:
    """Wait for messages to finish and flush their markers. Says what is left when time is up."""
    give_up_at = engine.host.monotonic() + seconds
    while True:
        trouble, left = await flush(engine), await backlog(engine)
        remains = [
            f"{count:,} markers for {name} ({trouble.get(name, 'just queued')})"
            for name, count in left.unsent.items()
            if count
        ]
        if left.unfinished:
            remains.append(f"{left.unfinished:,} unfinished messages and replies")
        if not remains or engine.host.monotonic() >= give_up_at:
            return remains
        await asyncio.sleep(_POLL_SECONDS)
