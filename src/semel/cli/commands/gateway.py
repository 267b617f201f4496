"""`semel gateway`"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from semel import extras
from semel.app import App
from semel.cli import options
from semel.cli.logs import log_options
from semel.cli.output import say
from semel.cli.serving_mcp import Service, refuse_options, serve, transport_options
from semel.runtime.engine import Engine

if TYPE_CHECKING:
    from semel.mcp.gateway.offering import Offer
    from semel.mcp.gateway.server import Gateway

_TREATED = {
    "guard": "guarded",
    "approve": "guarded, and held for approval",
    "read": "passed through",
    "hide": "hidden",
}


@click.command("gateway")
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@click.option("--check", is_flag=True, help="Only list each tool, and how it will be treated.")
@transport_options
@options.grace_option
@options.url_option
@log_options
def command(
    path: Path,
    check: bool,
    http: bool,
    host: str,
    port: int,
    actor: str,
    grace: float,
    url: str | None,
) -> None:
    """Guard the tools of MCP servers that you cannot change.

    Unless a ledger is named, it is semel.db in the folder of FILE.
    """
    extras.require("semel gateway", "mcp", "mcp", "ruamel")
    from semel.mcp.gateway.calls import Calls
    from semel.mcp.gateway.server import Gateway
    from semel.mcp.gateway.settings import File

    file = File(path)
    gateway = Gateway(file)
    if check:
        unused = "http", "host", "port", "actor", "grace", "url"
        refuse_options(unused, "has no effect with --check")
        return asyncio.run(_check(gateway, set(file.settings.tools)))
    # A client starts it in a folder of its own choice, where a new ledger would remember nothing.
    url = url or os.getenv("SEMEL_URL") or f"sqlite:///{path.absolute().with_name('semel.db')}"
    app = App(file.settings.name)

    @contextlib.asynccontextmanager
    async def tools(engine: Engine) -> AsyncIterator[Gateway]:
        gateway.calls = Calls(app, engine, file.settings)
        async with gateway.connected():
            yield gateway

    serve(lambda: Service(app, tools, url, grace), http, host, port, actor)


async def _check(gateway: Gateway, named: set[str]) -> None:
    async with gateway.connected():
        width = max(map(len, gateway.offers), default=0)
        for name, offer in gateway.offers.items():
            say(f"{name:{width}}  from {offer.server.name}: {_treatment(offer, name in named)}")


def _treatment(offer: Offer, is_named: bool) -> str:
    tool, hints = offer.settings, offer.tool.annotations
    parts = [_TREATED[tool.treat] + ("" if is_named else " (the default)")]
    if tool.same is not None:
        parts.append(f"the same work if {', '.join(tool.same) or 'the tool'} is the same")
    parts += [f"costs {amount} {budget}" for budget, amount in tool.cost.items()]
    parts += ["a repeat needs approval"] * (tool.repeat == "approve")
    parts += [f"an error with {words!r} did nothing" for words in tool.refused]
    if tool.is_guarded and hints and hints.read_only_hint:
        parts.append("its server says that it only reads")
    return "; ".join(parts)
