"""The connector to a sidecar. It sends once: whether to try again is the ledger's decision."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from semel.connectors.addresses import checked_url
from semel.connectors.call import Call
from semel.connectors.response import Response, failure_of, summary
from semel.connectors.wire import Wire
from semel.core.errors import InvalidInput
from semel.core.options import checks_options
from semel.core.signals import Refused, ResultLost, Retry, Unknown
from semel.kernel import context_state
from semel.link import protocol
from semel.link.listening import Listening
from semel.link.protocol import Frame
from semel.loops import in_background
from semel.modules.module import module_state
from semel.resources.reverting import found_gone

if TYPE_CHECKING:
    from semel.kernel import Context
    from semel.modules.module import Module
    from semel.resources.model import Resource

# A boot is one life of the target's process. Each attempt notes the boot that it sends to, under
# this prefix and its number, so that a repeat can go to the same one and an operator can see them.
_AIM = "bootId@"
_BUSY_WAIT_SECONDS = 1.0
_URL_VARIABLE = "SEMEL_LINK_URL"
_USUAL_URL = f"http://127.0.0.1:{protocol.HTTP_PORT}"


class Link:
    """Without `url` or `token`, $SEMEL_LINK_URL or $SEMEL_LINK_TOKEN is read at each use."""

    @checks_options("Link")
    def __init__(self, url: str | None = None, *, token: str | None = None) -> None:
        self._given_url = None if url is None else _checked(url, "Link: url")
        self._given_token = token

    async def send(
        self,
        ctx: Context,
        name: str,
        args: Mapping[str, Any] | None = None,
        *,
        actor: str | None = None,
        track: str | None = None,
        any_boot: bool = False,
    ) -> Any:
        """Execute a command at most once. `track` names the resource that it puts up.

        `any_boot` says that a repeat is safe after a restart too: either the effect died with the
        boot that had the key, or the target itself recognises the repeat.
        """
        if context_state(ctx).record.terms.window > protocol.KEY_SECONDS:
            why = 'not sent, as a bridge keeps keys for an hour; declare idempotent="1h"'
            raise self._call(ctx, name, False).refused(why)
        facts = context_state(ctx).record.facts
        # A resend has said that it may act twice, so it may go to a new boot as well.
        bound = bool(facts.doubts) and not (facts.forced or facts.resent or any_boot)
        boot_id = await self._aim(ctx, name, bound)
        if track is not None:
            await ctx.track(track, stamp=boot_id)
        call = self._call(ctx, name, True)
        fields = {"idempotencyKey": ctx.token, "bootId": boot_id, "actor": actor or ctx.actor}
        response = await self._post(call, name, args, fields)
        answer = _frame_in(response)
        if answer.get("kind") == protocol.WRONG_BOOT and bound:
            why = "the target restarted after an attempt that may have acted, and its keys are gone"
            raise Unknown(call.reason(why))
        if answer.get("kind") == protocol.UNKNOWN:  # a repeat would only be told the same
            raise Unknown(call.reason(summary(response)))
        if answer.get("kind") != protocol.OK:
            raise _failure(call, response)
        if "resultLost" in answer:
            raise ResultLost(call.reason(f"its result was lost, as {answer['resultLost']}"))
        return answer.get("result")

    async def take_down(
        self,
        ctx: Context,
        resource: Resource,
        name: str,
        args: Mapping[str, Any] | None = None,
        *,
        actor: str | None = None,
        any_boot: bool = False,
    ) -> None:
        """For a revert: a command that is safe to repeat, aimed at the boot that has the resource.

        It has no key, or a handler that threw once would be replayed instead of tried again.
        `any_boot` is for a resource that can outlive a restart.
        """
        call = self._call(ctx, name, True)
        fields = {"bootId": None if any_boot else resource.stamp, "actor": actor or ctx.actor}
        response = await self._post(call, name, args, fields)
        kind = _frame_in(response).get("kind")
        if kind == protocol.WRONG_BOOT:
            found_gone(ctx, resource)
        elif kind != protocol.OK:
            raise _failure(call, response)

    async def ask(self, ctx: Context, name: str, args: Mapping[str, Any] | None = None) -> Any:
        """The result of a command that only reads. It has no key, and is not an action's effect."""
        call = self._call(ctx, name, False)
        response = await self._post(call, name, args, {"actor": ctx.actor})
        answer = _frame_in(response)
        if answer.get("kind") != protocol.OK:
            raise _failure(call, response)
        if "resultLost" in answer:
            raise call.refused(f"its result was lost, as {answer['resultLost']}")
        return answer.get("result")

    async def gone(self, ctx: Context, resources: Iterable[Resource]) -> list[Resource]:
        """For a reconcile: those of another boot. While the current boot is unknown, none."""
        try:
            # Asked afresh: a remembered boot may be older than the one that stamped a resource.
            current = await self._current_boot(ctx, "status")
        except (Retry, Refused):
            return []
        return [resource for resource in resources if resource.stamp not in (None, current)]

    @contextlib.asynccontextmanager
    async def listening(self, module: Module, events: Iterable[str] = ()) -> AsyncIterator[None]:
        """For a module's service: record these events, and reconcile the module at a new boot."""
        listening = Listening(self._url, self._headers, module, _declared(module, events))
        async with in_background(listening.run()):
            yield

    async def _aim(self, ctx: Context, name: str, bound: bool) -> str:
        """`bound` says that only the boot which may hold the key can safely be asked again."""
        notes = ctx.notes
        numbers = [int(note.removeprefix(_AIM)) for note in notes if note.startswith(_AIM)]
        noted: str | None = notes[f"{_AIM}{max(numbers)}"] if numbers else None
        if bound and noted is not None:  # with no note, nothing was ever sent
            return noted
        current = await self._current_boot(ctx, name)
        if current != noted and not await _note_if_current(ctx, {f"{_AIM}{ctx.attempt}": current}):
            raise self._call(ctx, name, False).retry("not sent, as this attempt was given up")
        return current

    async def _current_boot(self, ctx: Context, name: str) -> str:
        call = self._call(ctx, name, False)
        response = await self._exchange(call, "GET", "/status")
        state = _frame_in(response)
        if state.get("kind") != protocol.STATE:
            raise _failure(call, response)
        if not protocol.is_name(boot_id := state.get("bootId")):
            raise call.retry(f"not sent, as {state.get('reason')}")
        return boot_id

    async def _post(
        self, call: Call, name: str, args: Mapping[str, Any] | None, fields: Frame
    ) -> Response:
        try:
            body = protocol.encode({"args": dict(args or {}), **fields})
        except ValueError as error:
            raise call.refused(f"not sent, as {error}") from None
        return await self._exchange(call, "POST", f"/commands/{quote(name, safe='')}", data=body)

    async def _exchange(self, call: Call, method: str, path: str, **parts: Any) -> Response:
        try:
            url, headers = self._url() + path, self._headers()
        except InvalidInput as error:
            raise call.refused(f"not sent, as {error}") from None
        wire = Wire()  # it keeps no connections, so there is nothing to share between calls
        wire.open()
        try:
            return await wire.exchange(call, method, url, headers=headers, **parts)
        finally:
            await wire.close()

    def _call(self, ctx: Context, name: str, effect: bool) -> Call:
        return Call(ctx, f"link {name}", effect, [self._token()])

    def _url(self) -> str:
        named = os.environ.get(_URL_VARIABLE, "").strip() or _USUAL_URL
        return self._given_url or _checked(named, f"${_URL_VARIABLE}")

    def _token(self) -> str:
        return (self._given_token or os.environ.get(protocol.TOKEN_VARIABLE, "")).strip()

    def _headers(self) -> dict[str, str]:
        if not re.fullmatch("[!-~]+", token := self._token()):
            raise InvalidInput(f"${protocol.TOKEN_VARIABLE} must hold the sidecar's token")
        return {
            "Authorization": f"Bearer {token}",
            protocol.PROTOCOL_HEADER: str(protocol.PROTOCOL),
        }


async def _note_if_current(ctx: Context, notes: dict[str, str]) -> bool:
    """False if this attempt was given up. It must then not send.

    A later attempt may have acted at another boot, and boots do not share their keys.
    """
    if noted := await context_state(ctx).own_attempt("note").note_if_current(notes):
        context_state(ctx).notes = ctx.notes | notes
    return noted


def _declared(module: Module, events: Iterable[str]) -> frozenset[str]:
    if isinstance(events, str):
        raise InvalidInput(f"listening takes a list of names, such as [{events!r:.80}]")
    for name in (names := frozenset(events)):
        if f"{module.name}.{name}" not in module_state(module).declared.events:
            raise InvalidInput(
                f"the module {module.name!r} declares no event {name!r:.80}; "
                "name it as in module.event"
            )
    return names


def _checked(url: str, what: str) -> str:
    if "@" in checked_url(url, what).netloc:
        raise InvalidInput(f"{what} takes no user or password; the token is given apart")
    return url.rstrip("/")


def _frame_in(response: Response) -> Frame:
    try:
        return protocol.decode(response.body)
    except ValueError:  # a gateway's page
        return {}


def _failure(call: Call, response: Response) -> Exception:
    """A 503 means that nothing was sent only if the sidecar itself says so, not a gateway."""
    kind = _frame_in(response).get("kind")
    if kind == protocol.BUSY:
        return call.in_flight(summary(response), _BUSY_WAIT_SECONDS)
    if kind in (protocol.NOT_CONNECTED, protocol.WRONG_BOOT):
        return call.retry(summary(response))
    return failure_of(call, response, None, keyed=False)
