"""A NATS JetStream consumer."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
from typing import TYPE_CHECKING, Any

from semel import extras
from semel.core.errors import InvalidInput
from semel.core.limits import checked_count, checked_name
from semel.core.options import checks_options
from semel.inbox.message import Message
from semel.inbox.reuse import BrokerMessage
from semel.inbox.source import Poller, Store, Topic

if TYPE_CHECKING:
    from nats.aio.msg import Msg
    from nats.js import JetStreamContext
    from nats.js.api import ConsumerInfo

log = logging.getLogger("semel")

_FETCH_SECONDS = 2.0
_ACK_SECONDS = 10.0
# Acknowledging waits only for the ledger, not for the handler, and a write gives up after 5 s.
_REDELIVER_SECONDS = 10.0
_MOST_UNACKNOWLEDGED = 1_000


class JetStream(Poller):
    """Creates the durable pull consumer if it is missing. `connect` goes to `nats.connect`.

    With a `batch` above 1, later messages can overtake those that a crash left unacknowledged.
    """

    max_bytes = 8 * 1024 * 1024

    @checks_options("JetStream")
    def __init__(
        self,
        servers: str | list[str],
        subject: str,
        *,
        durable: str,
        stream: str | None = None,
        batch: int = 1,
        topic: Topic | None = None,
        max_bytes: int | None = None,
        connect: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(topic=topic, max_bytes=max_bytes)
        extras.require("JetStream", "nats", "nats")
        self._servers = servers
        self._subject = checked_name(subject, "JetStream: subject")
        self._durable = checked_name(durable, "JetStream: durable")
        self._stream = stream
        self._batch = checked_count(batch, "JetStream: batch", _MOST_UNACKNOWLEDGED)
        self._connect = connect or {}

    async def poll(self, store: Store) -> None:
        from nats.aio.client import Client
        from nats.js.api import ConsumerConfig

        errors: list[Exception] = []

        async def remember_error(error: Exception) -> None:
            errors[:] = [error]

        # Whoever calls `poll` connects anew, and logs an outage once.
        once = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0.1}
        client = Client()
        try:
            await client.connect(
                self._servers, **{**once, "error_cb": remember_error, **self._connect}
            )
            config = ConsumerConfig(max_ack_pending=self._batch, ack_wait=_REDELIVER_SECONDS)
            broker = client.jetstream()
            consumer = await broker.pull_subscribe(
                self._subject, self._durable, self._stream, config
            )
            await self._require_as_declared(broker, await consumer.consumer_info())
            while True:
                try:
                    fetched = await consumer.fetch(self._batch, _FETCH_SECONDS)
                except TimeoutError:
                    await consumer.consumer_info()  # raises if it, or the server, has gone
                    fetched = []
                await _store_and_acknowledge(fetched, store)
        except Exception as error:
            raise errors[0] if errors and not client.is_connected else error from None
        finally:
            with contextlib.suppress(Exception):
                await client.close()

    async def _require_as_declared(self, broker: JetStreamContext, found: ConsumerInfo) -> None:
        """nats-py takes a durable that exists as it is, whatever was asked for."""
        config = found.config
        subjects = config.filter_subjects or [config.filter_subject or ">"]
        if subjects == [">"] != [self._subject]:  # which is all that its stream holds
            subjects = (await broker.stream_info(found.stream_name)).config.subjects or subjects
            if all(_covers(self._subject, each) for each in subjects):
                subjects = [self._subject]
        if subjects != [self._subject]:
            # Changing its filter would skip the new subject's earlier messages, or strand the old.
            raise InvalidInput(
                f"the durable {self._durable} reads {', '.join(subjects)}, not {self._subject}; "
                "choose another durable name, or delete or edit that consumer"
            )
        if config.max_ack_pending != self._batch:
            log.warning(
                "the durable %s allows %s unacknowledged messages, although batch is %d; "
                "edit its max_ack_pending",
                *(self._durable, config.max_ack_pending, self._batch),
            )


def _covers(pattern: str, subject: str) -> bool:
    """Whether all that matches the subject, which may have wildcards too, matches the pattern."""
    for ours, theirs in itertools.zip_longest(pattern.split("."), subject.split(".")):
        if ours == ">" and theirs is not None:
            return True
        if ours != theirs and (ours != "*" or theirs in (None, ">")):
            return False
    return True


async def _store_and_acknowledge(fetched: list[Msg], store: Store) -> None:
    try:
        await store([_message_of(each) for each in fetched])
    except BaseException:
        with contextlib.suppress(Exception):  # they come again anyway, only later
            for each in fetched:
                await each.nak()
        raise
    await asyncio.gather(*(each.ack_sync(_ACK_SECONDS) for each in fetched))


def _message_of(fetched: Msg) -> Message:
    about = fetched.metadata
    # A stream that is made anew counts from 1 again, so the number alone is no identity.
    position = f"{about.stream}/{about.sequence.stream}/{about.timestamp.timestamp():.6f}"
    if not (publishers_id := (fetched.headers or {}).get("Nats-Msg-Id")):
        return Message(position, fetched.data, topic=fetched.subject)
    # The stream drops repeated ids within its window, so one that it stored again is a new message.
    at = about.timestamp.timestamp()
    return BrokerMessage(
        publishers_id, fetched.data, topic=fetched.subject, position=position, published_at=at
    )
