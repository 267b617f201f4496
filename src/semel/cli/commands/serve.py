"""`semel serve`"""

from __future__ import annotations

import contextlib
import socket

import click

from semel import extras
from semel.access import tokens
from semel.app import App
from semel.cli import options, systemd
from semel.cli.exiting import run_then_exit
from semel.cli.loading import load_app
from semel.cli.logs import log_options
from semel.cli.output import say
from semel.cli.stopping import interrupts, stop_when_drained
from semel.cli.working import working
from semel.operations import ledgers
from semel.runtime.engine import Engine
from semel.web.listening import listen

_SHORTEST_SAFE_TOKEN = 16


@click.command("serve")
@click.argument("spec", metavar="APP")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@options.port_option("--port", 8000, "The port to listen on.")
@click.option(
    "--console-host",
    "console_hosts",
    multiple=True,
    metavar="NAME",
    help="A name at which the console answers, besides localhost and IP addresses.",
)
@click.option("--no-link", is_flag=True, help="Print no link that logs in to the console.")
@options.grace_option
@options.url_option
@log_options
def command(
    spec: str,
    host: str,
    port: int,
    console_hosts: tuple[str, ...],
    no_link: bool,
    grace: float,
    url: str | None,
) -> None:
    """Run an app's commands, HTTP API and console, until SIGTERM, SIGINT or a drain."""
    extras.require("semel serve", "server", "fastapi", "uvicorn", "sse_starlette", "jinja2")

    app = load_app(spec)
    with listen(host, port) as listener:  # first, so that a port in use starts no command
        run_then_exit(_serve(app, url, listener, grace, console_hosts, not no_link))


async def _serve(
    app: App,
    url: str | None,
    listener: socket.socket,
    grace: float,
    console_hosts: tuple[str, ...],
    with_link: bool,
) -> None:
    from semel.web.serving import HttpServer

    with interrupts() as signals:
        async with (
            contextlib.aclosing(HttpServer(app, listener, console_hosts)) as http,
            working(app, url, signals, grace) as engine,
        ):
            stop_when_drained(engine, signals.stop)
            await _make_sure_of_a_token(engine)
            await http.start()
            ledger = ledgers.label(engine)
            say(f"Serving {app.name} at {http.address}, on the ledger {ledger}.", err=True)
            if with_link:
                link = http.login_link(options.default_actor())
                say(f"Open the console (this link logs in once, within an hour): {link}")
            systemd.say_ready()
            await signals.stop.wait()
            await signals.shut_down(engine, grace, lambda: http.drain(grace))


async def _make_sure_of_a_token(engine: Engine) -> None:
    if first := await tokens.create_first(engine):
        say(f"Made the operator token {tokens.FIRST_NAME!r}. It is shown only now: {first}")
    elif 0 < len(tokens.from_environment() or "") < _SHORTEST_SAFE_TOKEN:
        say(f"Warning: ${tokens.VARIABLE} is short enough to be guessed.", err=True)
