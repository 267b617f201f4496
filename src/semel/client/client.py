"""An app's calls and decisions, made over HTTP."""

from __future__ import annotations

import builtins
import re
import time
import uuid
from collections.abc import Callable, Coroutine, Mapping
from datetime import datetime
from typing import Any, ParamSpec, Self, TypeVar, overload
from urllib.parse import quote

from semel.access import tokens
from semel.client.calls import RemoteCall, command_path, follow, untyped_body
from semel.client.remote import RemoteCommand
from semel.client.transport import Transport
from semel.core import limits
from semel.core.answers import StillRunning, error_for
from semel.core.command import Command
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput, NotFound, no_such_command
from semel.core.flow import checked_priority
from semel.core.options import checks_options
from semel.core.signals import DidNotHappen, Happened, Verdict
from semel.runtime.action import Action, definition_of
from semel.runtime.reading import checked_moment

P = ParamSpec("P")
R = TypeVar("R")

_PAGE_COMMANDS = 1_000


class Client:
    """Talks to `semel serve`. It repeats a request under the same key for up to `retry_for`."""

    @checks_options("Client")
    def __init__(self, url: str, *, token: str | None = None, retry_for: Duration = 30) -> None:
        token = token.strip() if token else tokens.from_environment()
        if not token or not (token.isascii() and token.isprintable()):
            raise InvalidInput(f"give token= or set ${tokens.VARIABLE}, as one line of ASCII")
        self._transport = Transport(url, token, seconds(retry_for, "retry_for"))

    def __repr__(self) -> str:
        return f"<Client {self._transport.url}>"

    @property
    def sync(self) -> SyncClient:
        return SyncClient(self, self._transport)

    def close(self) -> None:
        """Close the connections, once calls under way have ended. A later call opens new ones."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    @overload
    def once(self, action: Action[P, R], key: str, **options: Any) -> RemoteCall[P, R]: ...
    @overload
    def once(self, action: str, key: str, **options: Any) -> RemoteCall[..., Any]: ...
    def once(  # type: ignore[misc]
        self,
        action: Action[..., Any] | str,
        key: str,
        *,
        lane: str | None = None,
        delay: Duration | datetime | None = None,
        start_within: Duration | None = None,
        wait: Duration | None = None,
        priority: int | None = None,
        subject: str | None = None,
    ) -> RemoteCall[..., Any]:
        """As `action.once(key)`. Given the action itself, arguments and results have its types."""
        options = {"lane": None if lane is None else limits.checked_name(lane, "lane")}
        if isinstance(delay, datetime):
            options["notBefore"] = delay.isoformat()
        elif delay is not None:
            options["delay"] = f"{seconds(delay, 'delay'):f}s"
        if start_within is not None:
            options["startWithin"] = f"{seconds(start_within, 'start_within'):f}s"
        if subject is not None:
            options["subject"] = limits.checked_name(subject, "subject")
        if priority is not None:
            options["priority"] = str(checked_priority(priority))
        return RemoteCall(
            self._transport,
            _name_of(action),
            definition_of(action).codec if isinstance(action, Action) else None,
            limits.checked_name(key, "the key"),
            options,
            None if wait is None else seconds(wait, "wait"),
        )

    async def signal(
        self,
        workflow: Action[..., Any] | str,
        key: str,
        name: str,
        value: Any = None,
        *,
        id: str | None = None,
    ) -> bool:
        """As `workflow.signal`. The value is sent as JSON, and validated when it is received."""
        named = {"workflow": _name_of(workflow), "key": key, "name": name, "value": value}
        body = untyped_body({**named, "id": str(uuid.uuid4()) if id is None else id}, "the signal")
        answer = await self._transport.ask("/api/signals", body=body)
        return id is None or not answer["replayed"]

    # Reading.

    async def get(self, action: Action[..., Any] | str, key: str) -> Command | None:
        query = {"action": _name_of(action), "key": limits.checked_name(key, "the key")}
        found = (await self._transport.ask("/api/commands", query=query))["commands"]
        codec = definition_of(action).codec if isinstance(action, Action) else None
        return RemoteCommand(found[0], codec) if found else None

    async def command(self, id: str) -> Command | None:
        try:
            return RemoteCommand(await self._read(id))
        except NotFound:
            return None

    async def _read(self, id: str) -> Any:
        return await self._transport.ask(command_path(limits.checked_name(id, "a command's id")))

    async def list(
        self,
        *,
        action: Action[..., Any] | str | None = None,
        state: str | None = None,
        key_prefix: str | None = None,
        parent: str | None = None,
        subject: str | None = None,
        token: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> builtins.list[Command]:
        """Commands in order of acceptance. For the next page, pass the last one's id as `after`."""
        name = None if action is None else _name_of(action)
        filters = {"action": name, "state": state, "keyPrefix": key_prefix, "parent": parent}
        filters |= {"subject": subject, "token": token}
        for side, moment in {"since": since, "until": until}.items():
            checked_moment(moment, side)
            filters[side] = None if moment is None else moment.isoformat()
        found: builtins.list[Command] = []
        while wanted := limits.checked_count(limit, "limit", limits.PAGE_ROWS) - len(found):
            query = {**filters, "cursor": after, "limit": min(wanted, _PAGE_COMMANDS)}
            page = await self._transport.ask("/api/commands", query=query)
            found += map(RemoteCommand, page["commands"])
            if (after := page["nextCursor"]) is None:
                break
        return found

    async def wait(self, id: str, timeout: Duration | None = None) -> Command:
        """The command once it has finished or stands in doubt. Past `timeout`, `StillRunning`."""
        ends_at = None if timeout is None else time.monotonic() + seconds(timeout, "timeout")
        command = RemoteCommand(await follow(self._transport, await self._read(id), ends_at))
        if isinstance(error := error_for(command), StillRunning):
            raise error
        return command

    # Deciding, with an operator's token.

    @checks_options("client.resolve")
    async def resolve(
        self,
        id: str,
        verdict: Verdict,
        *,
        note: str | None = None,
        version: int | None = None,
        retry: bool = False,
    ) -> Command:
        """Say what became of a command in doubt. With `retry`, a "no" lets it try again."""
        more = _outcome(verdict) | ({"retry": retry} if retry else {})  # older servers lack it
        return await self._control("resolve", id, version, note=note, **more)

    @checks_options("client.retry")
    async def retry(
        self,
        id: str,
        *,
        force: bool = False,
        args: Mapping[str, Any] | None = None,
        note: str | None = None,
        version: int | None = None,
    ) -> Command:
        """Try again. One in doubt needs `force` and its `version`, as it may then act twice."""
        corrected = None if args is None else dict(args)
        return await self._control("retry", id, version, note=note, force=force, args=corrected)

    @checks_options("client.cancel")
    async def cancel(
        self,
        id: str,
        *,
        note: str | None = None,
        version: int | None = None,
        interrupt: bool = False,
        attempt: int | None = None,
    ) -> Command:
        """Allow no further attempt, ever. With `interrupt`, cut off an async handler as well."""
        more: dict[str, Any] = {"interrupt": True} if interrupt else {}  # older servers lack them
        more |= {} if attempt is None else {"attempt": attempt}
        return await self._control("cancel-task", id, version, note=note, **more)

    async def approve(
        self, id: str, *, note: str | None = None, version: int | None = None
    ) -> Command:
        """Let a held command run."""
        return await self._control("approve", id, version, note=note)

    async def undo(
        self, id: str, *, note: str | None = None, version: int | None = None
    ) -> Command:
        """Undo a finished command or workflow. Returns the workflow that does so, to wait for."""
        return await self._control("undo", id, version, note=note)

    async def _control(self, action: str, id: str, version: int | None, **more: Any) -> Command:
        if not re.fullmatch(limits.ID_PATTERN, limits.checked_id(id)):
            raise no_such_command(id)  # as `App` does
        named = {"action": action, "command": id, "actionId": str(uuid.uuid4())}
        body = untyped_body({**named, "stateVersion": version, **more}, action)
        answer = await self._transport.ask("/api/runner", body=body)
        return RemoteCommand(await self._read(answer["command"]))

    async def schedules(self) -> builtins.list[dict[str, Any]]:
        """Each schedule, with its next tick and those that started nothing."""
        return list((await self._transport.ask("/api/schedules"))["schedules"])

    async def limits(self) -> builtins.list[dict[str, Any]]:
        """Each limit, with what is used of it now."""
        return list((await self._transport.ask("/api/limits"))["limits"])

    async def budgets(self) -> builtins.list[dict[str, Any]]:
        """Each budget that has a cap, with what is used of that."""
        return list((await self._transport.ask("/api/budgets"))["budgets"])

    @checks_options("client.hold_schedule")
    async def hold_schedule(
        self, name: str, held: bool = True, *, note: str | None = None
    ) -> dict[str, Any]:
        """Stop a schedule from firing, or let it fire again from now on."""
        path = f"/api/schedules/{quote(limits.checked_name(name, 'the name'), safe='')}"
        body = untyped_body({"held": held, "note": note}, "the change")
        return dict(await self._transport.ask(path, body=body))

    # For a remote backend, with a caller's token.

    async def report(self, token: str, verdict: Verdict, *, note: str | None = None) -> Command:
        """Say what became of the command whose `ctx.token` this is. The first report counts."""
        path = f"/api/outcomes/{quote(limits.checked_name(token, 'the token'), safe='')}"
        body = untyped_body({**_outcome(verdict), "note": note}, "the report")
        answer = await self._transport.ask(path, body=body)
        return RemoteCommand(await self._read(answer["command"]))


class SyncClient:
    """`client.sync`: the async methods for code that has no event loop."""

    def __init__(self, client: Client, transport: Transport) -> None:
        def blocking(method: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, R]:
            return lambda *args, **kwargs: transport.block_on(method(*args, **kwargs))

        self.signal = blocking(client.signal)
        self.get = blocking(client.get)
        self.command = blocking(client.command)
        self.list = blocking(client.list)
        self.wait = blocking(client.wait)
        self.resolve = blocking(client.resolve)
        self.retry = blocking(client.retry)
        self.cancel = blocking(client.cancel)
        self.approve = blocking(client.approve)
        self.schedules = blocking(client.schedules)
        self.hold_schedule = blocking(client.hold_schedule)
        self.limits = blocking(client.limits)
        self.budgets = blocking(client.budgets)
        self.undo = blocking(client.undo)
        self.report = blocking(client.report)


def _name_of(action: Action[..., Any] | str) -> str:
    return action.name if isinstance(action, Action) else limits.checked_name(action, "action")


def _outcome(verdict: Verdict) -> dict[str, Any]:
    if isinstance(verdict, Happened):
        return {"outcome": "happened", "result": verdict.result}
    if isinstance(verdict, DidNotHappen):
        return {"outcome": "did-not-happen"}
    raise InvalidInput("the verdict must be semel.Happened(result) or semel.DidNotHappen()")
