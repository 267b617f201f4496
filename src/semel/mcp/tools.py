"""Answers calls of the tools. They submit and read commands, and can never decide about one."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from semel.agents.arguments import Schema
from semel.core import errors
from semel.core.command import record_of
from semel.core.limits import checked_name
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.mcp import answers, catalogue
from semel.mcp.catalogue import STATUS, Offer
from semel.operations import commands, on_request
from semel.runtime import calls, reading, waiting
from semel.runtime.engine import Engine
from semel.runtime.request import Request
from semel.version import VERSION

MOST_CALLS = 1_024
Context = ServerRequestContext[Any, Any]


class Tools:
    streams = False

    def __init__(self, engine: Engine, offers: Mapping[str, Offer], wait: float) -> None:
        self._engine = engine
        self._offers = offers
        self.names = list(offers)
        self._wait = wait
        self._waits: set[asyncio.Timeout] = set()
        self._calls = 0
        self._idle = asyncio.Event()

    def server(self, actor_of: Callable[[Context], str]) -> Server[Any]:
        tools = [offer.tool for offer in self._offers.values()]
        tools.append(catalogue.status_tool(self._offers, self._wait))

        async def list_tools(ctx: Context, params: object) -> types.ListToolsResult:
            return types.ListToolsResult(tools=tools)

        async def call(ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
            return await self._answer(params.name, dict(params.arguments or {}), actor_of(ctx))

        return Server(
            self._engine.registry.name,
            version=VERSION,
            instructions=catalogue.INSTRUCTIONS,
            on_list_tools=list_tools,
            on_call_tool=call,
        )

    async def stop_waiting(self, seconds: float) -> None:
        """At the end of a shutdown, answer each waiting call with its command's state."""
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._calls:
                    self._idle.clear()
                    await self._idle.wait()

    async def _answer(self, name: str, given: dict[str, Any], actor: str) -> types.CallToolResult:
        if name != STATUS and name not in self._offers:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {name!r:.80}")
        self._calls += 1
        try:
            if self._engine.leaving:
                raise errors.ShuttingDown("The server is shutting down.")
            if self._calls > MOST_CALLS:
                raise errors.Unavailable(f"{MOST_CALLS:,} calls are already under way.")
            return await (self._status(given) if name == STATUS else self._run(name, given, actor))
        except errors.KeyConflict as conflict:
            return answers.refusal(
                conflict,
                f"If this is the same work, do not try again under a new key: ask {STATUS} what "
                "became of it. Only different work takes a new key.",
            )
        except errors.InvalidInput as fault:
            return answers.refusal(fault, "This call did nothing. Correct it, and keep the key.")
        except errors.Error as trouble:
            return answers.refusal(trouble, answers.SAME_KEY)
        finally:
            self._calls -= 1
            self._idle.set()

    async def _run(self, name: str, given: dict[str, Any], actor: str) -> types.CallToolResult:
        action, key, tool = self._offers[name]
        if key not in given:
            raise errors.InvalidInput(f"{key} is missing: it names the work, as in 'invoice-1042'")
        request = Request(action, checked_name(given.pop(key), key), actor=actor)
        schema = Schema(tool.input_schema)
        given = {name: schema.member(name).read_container(given[name]) for name in given}
        args, _ = action.codec.encode_json_args(json.dumps(given))
        command = await calls.submit(self._engine, request, args)
        await self._take_up(record_of(command))
        record = await self._follow(record_of(command), self._needs_no_wait)
        return answers.outcome(name, record, replayed=command.replayed)

    def _needs_no_wait(self, record: Record) -> bool:
        waits_for_a_person = record.state == State.HELD or record.facts.parked
        return waits_for_a_person or waiting.is_answered(self._engine, record)

    async def _status(self, given: dict[str, Any]) -> types.CallToolResult:
        name, key, wait = given.pop("tool", None), given.pop("key", None), given.pop("wait", None)
        if not isinstance(name, str) or name not in self._offers:
            raise errors.InvalidInput(f"tool must be one of {', '.join(self._offers)}")
        if given or not isinstance(wait, bool | None):
            raise errors.InvalidInput(f"{STATUS} takes only tool, key and wait (true or false)")
        record = await reading.record_by_key(self._engine, self._offers[name].action.name, key)
        if record is None:
            return answers.not_found(name, key)
        await self._take_up(record)
        if wait:
            record = await self._follow(record, lambda latest: latest.state in FINISHED)
        return answers.outcome(name, record)

    async def _take_up(self, record: Record) -> None:
        """Over stdio the worker runs only the commands that it is asked for. Ask for this one."""
        registry = self._engine.registry
        if not on_request.is_on_request(registry) or record.state in FINISHED:
            return
        on_request.ask_for(registry, record.action, record.key)
        if record.is_waiting:
            for child in await commands.children(self._engine, record):
                await self._take_up(child)

    async def _follow(self, record: Record, is_enough: Callable[[Record], bool]) -> Record:
        """Cancelling this, as a client that leaves does, stops only the waiting."""
        wait = asyncio.timeout(self._wait)
        try:
            async with wait:
                self._waits.add(wait)
                while not is_enough(record):
                    record = await commands.next_version(self._engine, record)
        except TimeoutError:
            record = await reading.record_by_id(self._engine, record.id) or record
        except errors.InvalidInput as error:  # pruned meanwhile, and so not this call's fault
            raise errors.Unavailable(str(error)) from None
        finally:
            self._waits.discard(wait)
        if record.state in FINISHED:
            on_request.stop_asking_for(self._engine.registry, record.action, record.key)
        return record
