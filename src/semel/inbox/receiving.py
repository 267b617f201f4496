"""Receiving a peer's markers.

A marker says that the peer has dealt with a message or a reply. We record a finished command under
the same key, so that this machine does not do it again. If it has already run here, the command is
flagged as a conflict instead.
"""

from __future__ import annotations

import logging
from collections import Counter
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from semel.core import erasure, reports
from semel.core.errors import InvalidInput, Unavailable
from semel.core.explaining import explain
from semel.core.intake import Draft
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, State
from semel.core.terms import Terms
from semel.inbox import epochs, status
from semel.inbox.history import DATA_CHARS, is_well_formed
from semel.inbox.intake import Unverified, lane_of
from semel.inbox.sending import BATCH_MARKERS, Epoch, Name
from semel.inbox.source import Headers
from semel.inbox.tables import history, markers, peers
from semel.inbox.tables.letters import INBOX_PREFIX
from semel.kernel import Engine, Session

log = logging.getLogger("semel")

BATCH_BYTES = 4 * 1024 * 1024

Outcome = Literal["settled", "known", "conflicts"]


class NoPeers(Unavailable):
    """This machine has no peers; add one with `semel peer add`."""


class Content(BaseModel):
    """The message or reply itself, from a peer that shares its history."""

    model_config = ConfigDict(strict=True)

    at: Annotated[float, Field(ge=0, le=1e11)]
    subject: Name | None
    data: Annotated[str, Field(max_length=DATA_CHARS)]


class Marker(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)

    platform: Name
    dedupe_key: Name
    topic: Name | None
    action: Name
    reply_key: Name | None
    state: Literal["succeeded", "in_doubt", "failed", "cancelled"]
    epoch: Epoch
    content: Content | None = None

    @property
    def is_dead_letter(self) -> bool:
        return self.state in DID_NOT_HAPPEN

    @property
    def is_from_an_inbox(self) -> bool:
        if self.reply_key is None:
            return self.action.startswith(INBOX_PREFIX)
        return not self.is_dead_letter and self.action != markers.ACTION


class Batch(BaseModel):
    model_config = ConfigDict(strict=True)

    to: Name
    app: Name
    epoch: Epoch
    markers: Annotated[list[Marker], Field(max_length=BATCH_MARKERS)]
    demoted: bool = True  # an older release omits this, and then loses a tie of epochs
    question: status.Question | None = None


class Receipt(BaseModel):
    """How many markers had each outcome, and the signed status if the batch asked for one."""

    settled: int
    known: int
    conflicts: int
    status: str | None = None
    signature: str | None = None


async def receive(engine: Engine, headers: Headers, body: bytes) -> Receipt:
    peer_group = await engine.ledger.read(peers.load, quick=True)
    if not peer_group.peers or peer_group.app != engine.scope:
        raise NoPeers
    from semel.inbox import signing

    names = {peer.public_key: name for name, peer in peer_group.trusted.items()}
    name = names[signing.signer_of(headers, body, names)]
    batch = _parsed(body)
    if batch.to != peer_group.public_key:
        raise Unverified("the markers are addressed to another key than this machine's")
    if batch.app != peer_group.app:
        raise InvalidInput(f"the markers are for the app {batch.app!r}, not {peer_group.app!r}")

    async def take(session: Session) -> Counter[Outcome]:
        if name not in peers.group_in(session.policy).trusted:
            raise Unverified("the peer has been revoked")
        await epochs.hear(session, name, batch.epoch, demoted=batch.demoted)
        return await _apply_all(session, engine, name, batch)

    counts = await engine.ledger.transact(take, repeatable=True)
    receipt = Receipt(
        settled=counts["settled"], known=counts["known"], conflicts=counts["conflicts"]
    )
    if batch.question:
        receipt.status, receipt.signature = await status.answer(engine, name, batch.question)
    return receipt


def _parsed(body: bytes) -> Batch:
    try:
        batch = Batch.model_validate_json(body)
    except ValidationError as error:
        raise InvalidInput(f"the batch is malformed: {explain(error)}") from None
    for number, marker in enumerate(batch.markers):
        if not marker.is_from_an_inbox:
            raise InvalidInput(f"markers.{number} is about neither a message nor a reply")
        is_reply = marker.reply_key is not None
        if marker.content and not is_well_formed(marker.content.data, is_reply=is_reply):
            raise InvalidInput(f"markers.{number}.content holds neither a message nor a reply")
    return batch


async def _apply_all(session: Session, engine: Engine, peer: str, batch: Batch) -> Counter[Outcome]:
    fresh = [_placeholder(marker, batch.app, peer, engine, session) for marker in batch.markers]
    holders = await session.insert(fresh)
    taken = await session.load(h.id for h, f in zip(holders, fresh, strict=True) if h.id != f.id)
    counts: Counter[Outcome] = Counter()
    shared = []
    for marker, ours, holder in zip(batch.markers, fresh, holders, strict=True):
        outcome: Outcome = "settled"
        content = marker.content
        if holder.id != ours.id:
            if (record := taken.get(holder.id)) is None:
                continue
            was_erased = erasure.was_erased(record)
            outcome = _apply_to_existing(record, marker, peer, engine, session)
            if was_erased or outcome != "settled":
                content = None
            elif content:  # or erasing would not find it
                record.subject = record.subject or content.subject
        counts[outcome] += 1
        if content and marker.topic:
            inbox = session.policy.stored_name(batch.app, INBOX_PREFIX + marker.platform)
            place = (batch.app, lane_of(inbox, marker.topic), marker.dedupe_key)
            is_reply = int(marker.reply_key is not None)
            shared.append(history.Shared(holder.id, *place, is_reply, content.at, content.data))
    if shared:
        await history.keep(session.tx, shared)
    return counts


def _placeholder(marker: Marker, app: str, peer: str, engine: Engine, session: Session) -> Record:
    """The command that a marker leaves under a key that is free."""
    name = session.policy.stored_name(app, marker.action)
    key, terms = marker.reply_key or marker.dedupe_key, Terms(workflow=marker.reply_key is None)
    draft = Draft(session.host.new_id(), app, name, key, Payload("{}"), terms, f"peer:{peer}")
    draft.subject = marker.content.subject if marker.content else None
    record = reports.placeholder(draft, session.now)
    _settle(record, marker, peer, engine, session.now)
    return record


def _apply_to_existing(
    record: Record, marker: Marker, peer: str, engine: Engine, session: Session
) -> Outcome:
    facts, now = record.facts, session.now
    received = facts.door.get(markers.RECEIVED, [])
    by_a_marker = facts.any_args and facts.silent
    if [peer, marker.state] in received:
        return "known"
    if by_a_marker and record.state == State.SUCCEEDED:
        if marker.content is None or received != [[peer, State.IN_DOUBT]]:
            return "known"
        # The peer has settled its doubt, and only now sends what the reply said.
        facts.door[markers.RECEIVED] = [*received, [peer, marker.state]]
        return "settled"
    # An action that resends allows a repeat after a doubt, so its doubt here is not a conflict.
    has_acted = record.state == State.SUCCEEDED or (facts.doubts and not record.terms.resend)
    if record.live or has_acted:
        facts.door[markers.RECEIVED] = [*received, [peer, marker.state]]
        _flag_conflict(record, f"{_description(marker, peer)} It has also run here.", peer, session)
        return "conflicts"
    if marker.is_dead_letter and record.state in FINISHED:
        return "known"
    contradicts = record.state in FINISHED and not by_a_marker
    if contradicts:
        _flag_conflict(
            record, f"{_description(marker, peer)} Here it had {record.state}.", peer, session
        )
    _settle(record, marker, peer, engine, now)
    return "conflicts" if contradicts else "settled"


def _flag_conflict(record: Record, text: str, peer: str, session: Session) -> None:
    reports.contradict(record, text, f"peer:{peer}", session.now)
    about = {"action": record.action, "key": record.key}
    session.after_commit.append(
        lambda: log.warning("%s %r is in conflict. %s", *about.values(), text, extra=about)
    )


def _settle(record: Record, marker: Marker, peer: str, engine: Engine, now: float) -> None:
    record.facts.door[markers.RECEIVED] = [
        *record.facts.door.get(markers.RECEIVED, []),
        [peer, marker.state],
    ]
    text, result = _description(marker, peer), _no_result(engine, record)
    # The peer's doubt counts as done here: if both machines could clear it, both could retry.
    failed = marker.is_dead_letter
    reports.settle_elsewhere(record, text, f"peer:{peer}", now, failed=failed, result=result)


def _description(marker: Marker, peer: str) -> str:
    if marker.state == "in_doubt":
        return f"It was attempted on the peer {peer}, where it fell into doubt."
    if marker.is_dead_letter:
        return f"It ended as {marker.state} on the peer {peer}, which holds the dead letter."
    return f"It was done on the peer {peer}."


def _no_result(engine: Engine, record: Record) -> Payload | None:
    """`None` as a result, where the action's type allows that."""
    action = engine.action_of(record)
    try:
        return action.codec.encode_result(None) if action else Payload("null")
    except InvalidInput:
        return None
