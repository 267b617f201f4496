"""`semel worker`"""

import contextlib
import functools
import socket

import click

from semel import extras
from semel.app import App, binding_of
from semel.cli import options, systemd
from semel.cli.exiting import run_then_exit
from semel.cli.loading import load_app
from semel.cli.logs import log_options
from semel.cli.output import say
from semel.cli.stopping import interrupts, stop_when_drained
from semel.cli.working import working
from semel.core.errors import InvalidInput
from semel.operations import ledgers
from semel.web.listening import listen


@click.command("worker")
@click.argument("spec", metavar="APP")
@options.grace_option
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    help="Serve probes and metrics on this port. 0 takes any that is free.",
)
@click.option("--host", help="The address to serve them on. By default 127.0.0.1.")
@options.url_option
@log_options
def command(spec: str, grace: float, port: int | None, host: str | None, url: str | None) -> None:
    """Run an app's commands until SIGTERM, SIGINT or a drain."""
    if port is None:
        if host is not None:
            raise InvalidInput("--host is the address for --port, so give that too")
        run_then_exit(_work(load_app(spec), url, grace, None))
        return
    extras.require("semel worker --port", "server", "fastapi", "uvicorn", "sse_starlette", "jinja2")

    app = load_app(spec)
    with listen(host or "127.0.0.1", port) as listener:  # first, so a port in use starts nothing
        run_then_exit(_work(app, url, grace, listener))


async def _work(app: App, url: str | None, grace: float, listener: socket.socket | None) -> None:
    # Listening starts first: the worker begins commands before the app has finished opening.
    with interrupts() as signals:
        async with contextlib.AsyncExitStack() as stack:
            http = None
            if listener is not None:
                from semel.web.serving import HttpServer

                http = HttpServer(app, listener, only_probes=True)
                stack.push_async_callback(http.aclose)
            engine = await stack.enter_async_context(working(app, url, signals, grace))
            assert engine.worker is not None
            stop_when_drained(engine, signals.stop)
            if http is not None:
                await http.start()
                say(f"Probes and metrics are at {http.address}.", err=True)
            name, actions = engine.worker.lease.id, ", ".join(binding_of(app).registry.public())
            place = ledgers.label(engine)
            say(f"Worker {name} is ready on {place}. Actions: {actions or 'none'}.", err=True)
            systemd.say_ready()
            await signals.stop.wait()
            drain = None if http is None else functools.partial(http.drain, grace)
            await signals.shut_down(engine, grace, drain)
