"""A NATS JetStream consumer."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING, Any

from semel import extras
from semel.core.limits import checked_count, checked_name
from semel.inbox.message import Message
from semel.inbox.source import Poller, Store, Topic

if TYPE_CHECKING:
    from nats.aio.msg import Msg

_FETCH_SECONDS = 2.0
_ACK_SECONDS = 10.0
# A message is only stored before it is acknowledged, and the ledger is given up on in 5 s.
_REDELIVER_SECONDS = 10.0
_MOST_UNACKNOWLEDGED = 1_000


class JetStream(Poller):
    """Creates the durable pull consumer if it is missing. `connect` goes to `nats.connect`.

    With a `batch` above 1, later messages can overtake those that a crash left unacknowledged.
    """

    max_bytes = 8 * 1024 * 1024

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

        async def keep_quiet(error: Exception) -> None:
            errors[:] = [error]

        # Whoever calls `poll` connects anew, and logs an outage once.
        once = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0.1}
        client = Client()
        try:
            await client.connect(self._servers, **{**once, "error_cb": keep_quiet, **self._connect})
            config = ConsumerConfig(max_ack_pending=self._batch, ack_wait=_REDELIVER_SECONDS)
            consumer = await client.jetstream().pull_subscribe(
                self._subject, self._durable, self._stream, config
            )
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
    place = f"{about.stream}/{about.sequence.stream}/{about.timestamp.timestamp():.6f}"
    publishers_id = (fetched.headers or {}).get("Nats-Msg-Id")
    return Message(publishers_id or place, fetched.data, topic=fetched.subject)
