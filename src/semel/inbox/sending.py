"""Sending markers to a peer. A repeat is harmless, so every failure only means "later"."""

from __future__ import annotations

import json
import logging
from typing import TYPE_CHECKING, Any

from semel.core.checks import confirm
from semel.core.durations import backoff_seconds
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import FINISHED
from semel.core.signals import Refused, Retry
from semel.inbox.message import dig
from semel.inbox.tables import markers, peers
from semel.inbox.tables.peers import Peer, PeerGroup
from semel.kernel import Context, Declaration, Definition, Session, Tx, context_state, describe

if TYPE_CHECKING:
    from semel.kernel import Binding, Engine

log = logging.getLogger("semel")

PATH = "/api/message-marker"
BATCH_MARKERS = 500
_TIMEOUT_SECONDS = 10.0
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15.0
_ANSWER_BYTES = 4096


class Undelivered(Exception):
    """The peer did not take a batch."""


def marker_action(binding: Binding) -> Definition:
    down: set[str] = set()

    async def send(ctx: Context, peer: str, marker: dict[str, Any] | None) -> None:
        """Tells a standby that a message or a reply is done with."""
        try:
            await send_batch(binding.current(), peer, sender=context_state(ctx).record.id)
        except Undelivered as error:
            if peer not in down:
                log.warning("peer %s takes no markers, so they wait: %r", peer, str(error))
            down.add(peer)
            pause = min(backoff_seconds(ctx.attempt, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            raise Retry(str(error), after=pause) from None
        if peer in down:
            log.warning("peer %s takes markers again", peer)
            down.discard(peer)

    return Definition(markers.ACTION, send, Declaration(markers.TERMS))


async def send_batch(engine: Engine, name: str, sender: str | None = None) -> int:
    """Send the oldest markers, and record their commands as succeeded. Returns how many.

    `sender` is the command whose handler calls this. The executor records its outcome.
    """

    async def read(tx: Tx) -> tuple[PeerGroup, str, list[Record]]:
        peer_group = await peers.load(tx)
        waiting = await markers.oldest_unsent(tx, peer_group.app or "", name, BATCH_MARKERS)
        return peer_group, await peers.private_key(tx), waiting

    peer_group, private_key, waiting = await engine.ledger.read(read, quick=True)
    if (peer := peer_group.trusted.get(name)) is None:
        raise Refused(f"The peer {name} has been revoked.")
    if waiting:
        await _post(peer, _body(peer_group, peer, waiting), private_key, peer_group.public_key)

    async def settle(session: Session) -> None:
        for record in (await session.load(others)).values():
            if record.state not in FINISHED:
                confirm(record, Payload("null"), None, "Taken in a batch.", actor, session.now)

    actor = f"peer:{name}"
    if others := [record.id for record in waiting if record.id != sender]:
        await engine.ledger.transact(settle, repeatable=True)
    return len(waiting)


def _body(peer_group: PeerGroup, peer: Peer, waiting: list[Record]) -> bytes:
    found = [json.loads(record.args or "")["marker"] for record in waiting]
    batch = {
        "to": peer.public_key,
        "app": peer_group.app,
        "epoch": peer_group.epoch,
        "markers": [marker for marker in found if marker is not None],
    }
    return json.dumps(batch, separators=(",", ":"), ensure_ascii=False).encode()


async def _post(peer: Peer, body: bytes, private_key: str, public_key: str) -> None:
    import aiohttp

    from semel.inbox import signing

    headers = signing.signed_headers(body, private_key, public_key)
    try:
        async with aiohttp.request(
            "POST",
            peer.address + PATH,
            data=body,
            headers=headers,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS),
        ) as response:
            text = b""
            while len(text) < _ANSWER_BYTES and (more := await response.content.readany()):
                text += more
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Undelivered(describe(error)) from None
    try:
        answer = json.loads(text[:_ANSWER_BYTES])
    except (ValueError, RecursionError):
        answer = None
    # Any web server at a mistyped address may say 200, so the answer must be a peer's.
    if response.status != 200 or dig(answer, "settled") is None:
        detail = dig(answer, "detail") or "which is not a peer's answer"
        raise Undelivered(f"{peer.address} answered {response.status}, {detail}")
