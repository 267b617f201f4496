"""Runs an MCP server over stdio or HTTP, for `semel mcp` and `semel gateway`."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NamedTuple

import click
from click.core import ParameterSource

from semel.access import tokens
from semel.app import App, binding_of
from semel.cli import options
from semel.cli.exiting import run_then_exit
from semel.cli.output import say
from semel.cli.stopping import Interrupts, interrupts, stop_when_drained, unless
from semel.cli.working import working
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.operations import alerts, ledgers, on_request
from semel.runtime.engine import Engine
from semel.web.listening import address_of, listen

if TYPE_CHECKING:
    from semel.mcp.transports import Served, Wire

_LAST_ANSWERS_SECONDS = 3.0
_SENDING_SECONDS = 0.1


class Service(NamedTuple):
    app: App
    tools: Callable[[Engine], AbstractAsyncContextManager[Served]]
    url: str | None
    grace: float


transport_options = options.all_of(
    click.option(
        "--http", is_flag=True, help="Serve streamable HTTP, with tokens, instead of stdio."
    ),
    click.option(
        "--host", default="127.0.0.1", show_default=True, help="With --http, the address."
    ),
    options.port_option("--port", 8001, "With --http."),
    click.option(
        "--actor",
        metavar="NAME",
        default="mcp",
        show_default=True,
        help="Over stdio, who is acting.",
    ),
)


def refuse_options(names: tuple[str, ...], why: str) -> None:
    for name in names:
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise InvalidInput(f"--{name} {why}")


def serve(make: Callable[[], Service], http: bool, host: str, port: int, actor: str) -> None:
    if http:
        refuse_options(("actor",), "is for stdio, not --http")
    else:
        refuse_options(("host", "port"), "is for --http")
    from semel.mcp import transports

    wire = None if http else transports.take_standard_streams()  # the app may print as it loads
    service = make()
    if wire is not None:
        run_then_exit(_over_stdio(service, wire, checked_name(actor, "--actor")))
        return
    with listen(host, port) as listener:
        run_then_exit(_over_http(service, listener))


async def _over_stdio(service: Service, wire: Wire, actor: str) -> None:
    from semel.mcp.transports import serve_stdio

    binding = binding_of(service.app)
    # Its client may kill this process at any time, which must put nobody else's work in doubt.
    on_request.work_only_on_request(binding.registry)
    # It sends alerts itself, as a gateway has no app file from which to start a worker for them.
    has_alerts = alerts.configured(binding.registry) is not None
    with interrupts() as signals:
        async with (
            working(service.app, service.url, signals, service.grace) as engine,
            alerts.service(binding) if has_alerts else contextlib.nullcontext(),
            service.tools(engine) as tools,
        ):
            stop_when_drained(engine, signals.stop)
            serving = asyncio.create_task(serve_stdio(tools, wire, actor))
            _announce(tools, engine, "on stdio")
            # A client closes our input and then sends SIGTERM. If closing set `stop`, that signal
            # would count as the second, and cut the running commands off.
            await unless(signals.stop, asyncio.wait([serving]))
            await _shut_down(engine, tools, signals, service.grace)
            if serving.done():
                serving.result()


async def _over_http(service: Service, listener: socket.socket) -> None:
    from semel.mcp.transports import PATH, serving_http

    with interrupts() as signals:
        async with (
            working(service.app, service.url, signals, service.grace) as engine,
            service.tools(engine) as tools,
        ):
            stop_when_drained(engine, signals.stop)
            if not await tokens.all_tokens(engine) and not tokens.from_environment():
                say("There is no token yet: run `semel token create NAME --role caller`.", err=True)
            async with serving_http(tools, engine, listener):
                _announce(tools, engine, f"at {address_of(listener)}{PATH}")
                await signals.stop.wait()
                await _shut_down(engine, tools, signals, service.grace)


def _announce(tools: Served, engine: Engine, place: str) -> None:
    names = ", ".join(tools.names)
    say(f"Serving {names} {place}, on the ledger {ledgers.label(engine)}.", err=True)


async def _shut_down(engine: Engine, tools: Served, signals: Interrupts, grace: float) -> None:
    await signals.shut_down(engine, grace)
    await tools.stop_waiting(_LAST_ANSWERS_SECONDS)
    await asyncio.sleep(_SENDING_SECONDS)  # the SDK does not tell when it has sent an answer
