"""One machine asking another where it stands. The question rides on an empty batch of markers."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from semel import kernel
from semel.core.rule import FINISHED
from semel.inbox import readiness, sending
from semel.inbox.message import dig
from semel.inbox.sending import BATCH_MARKERS, Epoch, Name, Undelivered
from semel.inbox.tables import markers, peers
from semel.inbox.tables.peers import Peer, PeerGroup
from semel.kernel import Engine, Tx

_LONGEST_FLUSH_SECONDS = 10.0


class _OnTheWire(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel, populate_by_name=True)


class Question(_OnTheWire):
    nonce: Name
    flush_seconds: Annotated[float, Field(ge=0)] = 0.0  # how long to try to send its markers first
    unfinished: Annotated[list[tuple[Name, Name]], Field(max_length=BATCH_MARKERS)] = []


class Status(_OnTheWire):
    nonce: str
    epoch: Epoch
    demoted: bool
    receiving: bool  # and it has a live worker
    candidate: bool  # it would promote itself
    flushed: bool  # the asker has been sent every marker up to the question
    busy: int  # how many of the asker's unfinished messages are unfinished here too


async def answer(engine: Engine, asker: str, question: Question) -> tuple[str, str]:
    """This machine's `Status` as JSON, and the signature of that text."""
    from semel.inbox import signing

    app = engine.registry.name
    keys = [(app, engine.stored_name(action), key) for action, key in question.unfinished]

    async def read(tx: Tx) -> tuple[PeerGroup, str, bool, int]:
        works = any(worker.serves(markers.ACTION) for worker in await kernel.read_workers(tx, app))
        held = (await kernel.commands_by_key(tx, keys)).values() if keys else ()
        busy = sum(record.state not in FINISHED for record in held)
        return await peers.load(tx), await peers.private_key(tx), works, busy

    # This comes before the flush, so a message that ends meanwhile is either counted or marked.
    group, private_key, works, busy = await engine.ledger.read(read, quick=True)
    flushed, receives = False, group.takes_messages(app)
    if question.flush_seconds:
        with contextlib.suppress(Undelivered, TimeoutError):
            async with asyncio.timeout(min(question.flush_seconds, _LONGEST_FLUSH_SECONDS)):
                flushed = not await sending.send_batch(engine, asker)
    # Two machines that return at once with the same message would each wait for the other. So
    # while it catches up, only the receiver reports itself busy.
    goes_first = receives or not readiness.is_catching_up(engine)
    text = Status(
        nonce=question.nonce,
        epoch=group.epoch,
        demoted=group.demoted,
        receiving=works and receives,
        candidate=works and group.failover_seconds is not None,
        flushed=flushed,
        busy=busy if works and goes_first else 0,
    ).model_dump_json(by_alias=True)
    return text, signing.sign_status(text, private_key)


async def ask(
    engine: Engine,
    group: PeerGroup,
    peer: Peer,
    seconds: float,
    *,
    flush: bool,
    unfinished: Sequence[tuple[str, str]],
) -> Status:
    """Raises `Undelivered` unless that very peer answers this very question in time."""
    from semel.inbox import signing

    nonce, private_key = engine.host.new_id(), await engine.ledger.read(peers.private_key)
    question = Question(nonce=nonce, flush_seconds=seconds / 2 * flush, unfinished=list(unfinished))
    more = {"markers": [], "question": question.model_dump(by_alias=True)}
    answered = await sending.post(group, peer, private_key, more, seconds)
    text, signature = dig(answered, "status"), dig(answered, "signature")
    if text is None or signature is None:
        raise Undelivered(f"{peer.address} gave no status, as its release is too old")
    with contextlib.suppress(ValidationError):
        if signing.has_signed_status(text, signature, peer.public_key):
            if (status := Status.model_validate_json(text)).nonce == nonce:
                return status
    raise Undelivered(f"{peer.address} gave a status that is not this peer's answer")
