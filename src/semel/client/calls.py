"""One keyed call of an action on a server."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, Generic, ParamSpec, TypeVar
from urllib.parse import quote

from semel import key_header
from semel.client.remote import RemoteCommand, result_text
from semel.client.transport import Transport
from semel.core import errors
from semel.core.answers import error_for
from semel.core.codec import Codec, untyped_payload
from semel.core.command import Command
from semel.core.rule import SETTLED

P = ParamSpec("P")
R = TypeVar("R")

_POLL_SECONDS = 25.0  # under the time after which proxies commonly drop a quiet request
_LATE_SECONDS = 2.0
_PAUSE_SECONDS = 0.05


def untyped_body(members: dict[str, Any], what: str) -> str:
    from semel.core.sending import require_stable

    text = untyped_payload(members, what).text
    require_stable(members, what, [])
    return text


def command_path(name_or_id: str) -> str:
    return f"/api/commands/{quote(name_or_id, safe='')}"


async def follow(
    transport: Transport, reported: dict[str, Any], ends_at: float | None
) -> dict[str, Any]:
    """The command once it is settled, or as last reported when the time is over."""
    ends_at, replayed = math.inf if ends_at is None else ends_at, reported["replayed"]
    while reported["state"] not in SETTLED and (left := ends_at - time.monotonic()) > 0:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if left == math.inf else left + _LATE_SECONDS):
                path, wait = command_path(reported["id"]), min(left, _POLL_SECONDS)
                reported = await transport.ask(path, wait=wait, accepted=True)
        if reported["state"] not in SETTLED:  # a server that is leaving answers at once
            await asyncio.sleep(_PAUSE_SECONDS)
    return {**reported, "replayed": replayed}


class RemoteCall(Generic[P, R]):
    """An action under a key, waiting for its arguments."""

    def __init__(
        self,
        transport: Transport,
        action: str,
        codec: Codec | None,
        key: str,
        options: Mapping[str, object],
        wait: float | None,
    ) -> None:
        self._transport = transport
        self._action = action
        self._codec = codec
        self._key = key
        self._options = options
        self._wait = wait

    def _body(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        if self._codec is None:
            if args:
                raise errors.InvalidInput(f"give the arguments of {self._action} by name")
            return untyped_body(kwargs, f"arguments of {self._action}")
        return self._codec.request_body(self._codec.bind(args, kwargs))

    async def _post(self, body: str, wait: float | None) -> Any:
        path, headers = command_path(self._action), {"Idempotency-Key": key_header.write(self._key)}
        return await self._transport.ask(
            path, body=body, query=self._options, headers=headers, wait=wait
        )

    async def run(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Accept the command and wait for its result, or replay the result it already has."""
        wait = self._wait
        ends_at = None if wait is None else time.monotonic() + wait
        first_wait = _POLL_SECONDS if wait is None else min(wait, _POLL_SECONDS)
        reported = await self._post(self._body(args, kwargs), first_wait)
        reported = await follow(self._transport, reported, ends_at)
        if reported["resultMasked"]:  # asterisks must not pass for the secret
            reported["reason"] = "The result holds a secret or a hidden field, so it is not sent."
        elif reported["resultAvailable"]:
            try:
                result: R = reported["result"]
                return self._codec.result.load(result_text(reported)) if self._codec else result
            except ValueError:
                reported["reason"] = "The stored result does not fit the action's result type."
        raise error_for(RemoteCommand(reported, self._codec))

    async def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Command:
        """Accept the command durably, without waiting for it to run."""
        return RemoteCommand(await self._post(self._body(args, kwargs), None), self._codec)

    def run_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._transport.block_on(self.run(*args, **kwargs))

    def submit_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> Command:
        return self._transport.block_on(self.submit(*args, **kwargs))
