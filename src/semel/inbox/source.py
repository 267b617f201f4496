"""What a source is: a provider that pushes to us, or one that we ask."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from semel.core.errors import InvalidInput
from semel.core.limits import checked_count
from semel.core.options import checks_options
from semel.inbox.message import Message

MOST_BYTES = 64 * 1024 * 1024

Headers = Mapping[str, str]  # names in lower case
Topic = Callable[[Message], object]
Store = Callable[[Sequence[Message]], Awaitable[None]]


@dataclass(frozen=True)
class Handshake:
    """The answer to a request that carries no message. Nothing is stored."""

    text: str = ""
    headers: Headers = field(default_factory=dict)


class Source:
    """`topic` replaces the source's own idea of which messages must be handled in order."""

    max_bytes = 1024 * 1024
    _topic: Topic | None = None

    @checks_options("a source")
    def __init__(self, *, topic: Topic | None = None, max_bytes: int | None = None) -> None:
        self._topic = topic
        if max_bytes is not None:
            self.max_bytes = checked_count(max_bytes, "max_bytes", MOST_BYTES)


class Webhook(Source, ABC):
    """Any one of the secrets will do, so that they can be changed without losing a message."""

    def __init__(
        self,
        secret: str | Sequence[str],
        *more_secrets: str,
        topic: Topic | None = None,
        max_bytes: int | None = None,
    ) -> None:
        super().__init__(topic=topic, max_bytes=max_bytes)
        secrets = [*(secret if isinstance(secret, list | tuple) else [secret]), *more_secrets]
        if not secrets or not all(isinstance(each, str) and each.strip() for each in secrets):
            raise InvalidInput(f"{type(self).__name__}: a secret must be text that is not empty")
        self._secrets = [str(each).strip() for each in secrets]
        self._load_secrets()

    def _load_secrets(self) -> None:
        """For secrets that have a format, so that a bad one is reported at the start."""

    def _unsigned_handshake(self, headers: Headers) -> Handshake | None:
        """Answer a handshake that the provider does not sign."""
        return None

    def _authenticate(self, headers: Headers, body: bytes) -> Handshake | bool:
        if handshake := self._unsigned_handshake(headers):
            return handshake
        for secret in self._secrets:
            with contextlib.suppress(KeyError, ValueError):
                if self.verify(headers, body, secret):
                    return True
        return False

    @abstractmethod
    def verify(self, headers: Headers, body: bytes, secret: str) -> bool:
        """Whether the request is signed with this secret. `KeyError` or `ValueError` means no."""

    @abstractmethod
    def read(self, headers: Headers, body: bytes) -> Message | Handshake:
        """What a verified request holds. `KeyError` or `ValueError` means it is malformed."""


class Poller(Source, ABC):
    @abstractmethod
    async def poll(self, store: Store) -> None:
        """Fetch for ever. Acknowledge messages only after `await store(messages)` has returned.

        Call it with none after a fetch that found none. After an exception this is called anew.
        """


def topic_function(source: Source) -> Topic | None:
    return source._topic  # noqa: SLF001


def authenticate(source: Webhook, headers: Headers, body: bytes) -> Handshake | bool:
    """The answer to an unsigned handshake, or else whether one of the secrets signed it."""
    return source._authenticate(headers, body)  # noqa: SLF001
