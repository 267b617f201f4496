"""`semel mcp`"""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import click
from click.core import ParameterSource

from semel import extras
from semel.access import tokens
from semel.app import App, binding_of
from semel.cli import options
from semel.cli.exiting import run_then_exit
from semel.cli.foreground import work_only_on_request
from semel.cli.loading import load_app
from semel.cli.logs import log_options
from semel.cli.output import say
from semel.cli.stopping import Interrupts, interrupts, stop_when_drained, unless
from semel.cli.working import working
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.operations import ledgers
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine

if TYPE_CHECKING:
    from semel.mcp.catalogue import Offer
    from semel.mcp.tools import Tools
    from semel.mcp.transports import Wire

_LAST_ANSWERS_SECONDS = 3.0
_SENDING_SECONDS = 0.1


class _Service(NamedTuple):
    app: App
    offers: Mapping[str, Offer]
    url: str | None
    wait: float
    grace: float


@click.command("mcp")
@click.argument("spec", metavar="APP")
@click.option("--action", "names", metavar="NAME", multiple=True, help="Serve it. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="Serve every action and workflow.")
@click.option("--http", is_flag=True, help="Serve streamable HTTP, with tokens, instead of stdio.")
@click.option("--host", default="127.0.0.1", show_default=True, help="With --http, the address.")
@options.port_option("--port", 8001, "With --http.")
@click.option(
    "--actor", metavar="NAME", default="mcp", show_default=True, help="Over stdio, who is acting."
)
@options.duration_option("--wait", "25s", "How long a call waits for its outcome.")
@options.duration_option("--grace", "25s", "How long a shutdown may take.")
@options.url_option
@log_options
def command(
    spec: str,
    names: tuple[str, ...],
    everything: bool,
    http: bool,
    host: str,
    port: int,
    actor: str,
    wait: float,
    grace: float,
    url: str | None,
) -> None:
    """Serve chosen actions to agents as MCP tools."""
    extras.require("semel mcp", "mcp", "mcp")
    source_of = click.get_current_context().get_parameter_source
    for name in ("actor",) if http else ("host", "port"):
        if source_of(name) is not ParameterSource.DEFAULT:
            raise InvalidInput(f"--{name} is for {'stdio, not ' if http else ''}--http")
    from semel.mcp import catalogue, transports
    from semel.web.listening import listen

    wire = None if http else transports.take_standard_streams()  # the app may print as it loads
    app = load_app(spec)
    service = _Service(app, catalogue.offers(_chosen(app, names, everything)), url, wait, grace)
    if wire is not None:
        run_then_exit(_over_stdio(service, wire, checked_name(actor, "--actor")))
        return
    with listen(host, port) as listener:
        run_then_exit(_over_http(service, listener))


def _chosen(app: App, names: tuple[str, ...], everything: bool) -> list[Definition]:
    public = binding_of(app).registry.public()
    if not public:
        raise InvalidInput(f"the app {app.name!r} has no actions to serve")
    if bool(names) == everything:
        raise InvalidInput(
            f"choose the tools with either --action NAME or --all; {app.name} has: "
            + ", ".join(public)
        )
    for name in names:
        if binding_of(app).registry.require(name).name not in public:
            raise InvalidInput(f"{name!r} is one of semel's own actions, and cannot be served")
    return [public[name] for name in names or public]


async def _over_stdio(service: _Service, wire: Wire, actor: str) -> None:
    from semel.mcp.tools import Tools
    from semel.mcp.transports import serve_stdio

    # Its client may kill this process at any time, which must put nobody else's work in doubt.
    work_only_on_request(service.app)
    with interrupts() as signals:
        async with working(service.app, service.url) as engine:
            stop_when_drained(engine, signals.stop)
            tools = Tools(engine, service.offers, service.wait)
            serving = asyncio.create_task(serve_stdio(tools, wire, actor))
            _announce(service, engine, "on stdio")
            # The end of input is no signal: the SIGTERM that follows it must count as the first.
            await unless(signals.stop, asyncio.wait([serving]))
            await _shut_down(engine, tools, signals, service.grace)
            if serving.done():
                serving.result()


async def _over_http(service: _Service, listener: socket.socket) -> None:
    from semel.mcp.tools import Tools
    from semel.mcp.transports import PATH, serving_http
    from semel.web.listening import address_of

    with interrupts() as signals:
        async with working(service.app, service.url) as engine:
            stop_when_drained(engine, signals.stop)
            if not await tokens.all_tokens(engine) and not tokens.from_environment():
                say("There is no token yet: run `semel token create NAME --role caller`.", err=True)
            tools = Tools(engine, service.offers, service.wait)
            async with serving_http(tools, engine, listener):
                _announce(service, engine, f"at {address_of(listener)}{PATH}")
                await signals.stop.wait()
                await _shut_down(engine, tools, signals, service.grace)


def _announce(service: _Service, engine: Engine, place: str) -> None:
    names = ", ".join(service.offers)
    say(f"Serving {names} {place}, on the ledger {ledgers.label(engine)}.", err=True)


async def _shut_down(engine: Engine, tools: Tools, signals: Interrupts, grace: float) -> None:
    await signals.let_finish(engine.shut_down(grace))
    await tools.stop_waiting(_LAST_ANSWERS_SECONDS)
    await asyncio.sleep(_SENDING_SECONDS)  # the SDK does not tell when it has sent an answer
