"""Verify, store, and only then acknowledge. The ledger's keys do the deduplication."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from semel import kernel
from semel.core.errors import Error, InvalidInput, Unavailable
from semel.core.record import Record
from semel.inbox import readiness, reuse
from semel.inbox.message import INLINE_BYTES, Message, as_arguments, as_name, storage_of
from semel.inbox.source import (
    Handshake,
    Headers,
    Source,
    Topic,
    Webhook,
    authenticate,
    topic_function,
)
from semel.inbox.tables import bodies, peers
from semel.inbox.tables.markers import ORIGIN
from semel.kernel import Accept, Binding, Definition, Engine, Request, Session
from semel.loops import in_thread

log = logging.getLogger("semel")


class Unverified(Error):
    """The request's signature is missing, wrong or too old."""


class OnStandby(Unavailable):
    """This machine is on standby, and takes no messages."""


async def ready(binding: Binding) -> Engine:
    """A ledger that cannot be opened is our fault, so the sender must be told to try again."""
    try:
        return await binding.ready()
    except InvalidInput as error:
        log.error("a message was turned away: %s", error)
        raise Unavailable from None


@dataclass(frozen=True)
class Inbox:
    name: str
    source: Source
    action: Definition
    binding: Binding
    subject: Topic | None = None

    async def receive(self, headers: Headers, body: bytes) -> Handshake | bool:
        """Take a webhook. Unless it was a handshake, says whether its message was new."""
        binding, source = self.binding, self.source
        assert isinstance(source, Webhook)
        if len(body) > INLINE_BYTES:  # hashing and parsing it would hold up other requests
            found = await in_thread(binding.host, lambda: _verified(source, headers, body))
        else:
            found = _verified(source, headers, body)
        if isinstance(found, Handshake):
            return found
        return (await self.store(await ready(binding), [found]))[0]

    async def store(self, engine: Engine, messages: Sequence[Message]) -> list[bool]:
        """Commit all of them in order, or none. Says which were new."""
        if messages and readiness.is_catching_up(engine):
            raise OnStandby(
                "This machine is catching up with its peers, and takes no messages yet."
            )
        messages = await self._with_keys(engine, list(messages))
        prepared = [self._accept(engine, message) for message in messages]
        ops = [op for op, _ in prepared]

        async def accept_all(session: Session) -> None:
            await kernel.apply_ops(session, ops)
            for op, parts in prepared:
                if parts and _is_new(op):
                    await bodies.keep(session.tx, op.draft.id, parts)

        if len(ops) == 1 and not prepared[0][1]:
            await engine.ledger.perform(ops[0])  # shares its commit with other requests
        elif ops:
            await engine.ledger.transact(accept_all, repeatable=True)
        if any(op.record is None for op in ops):
            raise OnStandby
        for message, op in zip(messages, ops, strict=True):
            if (
                isinstance(message, reuse.BrokerMessage)
                and op.record is not None
                and not _is_new(op)
            ):
                if op.record.facts.door.get(reuse.POSITION, message.position) != message.position:
                    raise Unavailable("another message has just taken this one's id")
        return [_is_new(op) for op in ops]

    async def _with_keys(self, engine: Engine, messages: list[Message]) -> list[Message]:
        app, action = engine.registry.name, engine.stored_name(self.action.name)
        from_broker = (message for message in messages if isinstance(message, reuse.BrokerMessage))
        if not (wanted := [(app, action, key) for message in from_broker for key in message.keys]):
            return messages
        found = await engine.ledger.read(lambda tx: kernel.commands_by_key(tx, wanted))
        known: dict[str, Record] = {record.key: record for record in found.values()}
        is_same = partial(reuse.is_stored_as, own_topic=topic_function(self.source) is None)
        return reuse.with_keys(messages, known, is_same)

    def _accept(self, engine: Engine, message: Message) -> tuple[Accept, list[str]]:
        if (key := as_name(message.id)) is None:
            raise InvalidInput("the message has no id")
        if (choose_topic := topic_function(self.source)) is not None:
            message = self._with_topic(message, choose_topic)
        action, topic = engine.stored_name(self.action.name), as_name(message.topic)
        lane, subject = topic and lane_of(action, topic), self._subject_of(message)
        request = Request(self.action, key, lane=lane, subject=subject)
        request.door = {ORIGIN: [self.name, key, topic]}
        if isinstance(message, reuse.BrokerMessage):
            request.door[reuse.POSITION] = message.position
        kept, text = storage_of(message.body, self.source.max_bytes)
        op = Accept(request.draft(engine, as_arguments(message, kept, text)))
        op.only_if = lambda policy: peers.group_in(policy).takes_messages(engine.scope)
        return op, bodies.in_parts(message.body) if kept == "apart" else []

    def _with_topic(self, message: Message, choose: Topic) -> Message:
        try:
            return dataclasses.replace(message, topic=as_name(choose(message)))
        except Exception:  # refusing the message could lose it, so keep its own topic
            log.exception("inbox %s: topic= failed for %r, so is ignored", self.name, message.id)
            return message

    def _subject_of(self, message: Message) -> str | None:
        try:
            return as_name(self.subject(message)) if self.subject else None
        except Exception:
            log.exception("inbox %s: subject= failed for %r, so is ignored", self.name, message.id)
            return None


def lane_of(stored_action: str, topic: str) -> str:
    return as_name(f"{stored_action}/{topic}") or ""


def _is_new(op: Accept) -> bool:
    return op.record is not None and op.record.id == op.draft.id


def _verified(source: Webhook, headers: Headers, body: bytes) -> Message | Handshake:
    answer = authenticate(source, headers, body)
    if isinstance(answer, Handshake):
        return answer
    if not answer:
        raise Unverified
    try:
        return source.read(headers, body)
    except KeyError as error:
        raise InvalidInput(f"the request has no {error}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the body cannot be read: {error}") from None
