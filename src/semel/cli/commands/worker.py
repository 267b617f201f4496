"""`semel worker`"""

import click

from semel.app import App, binding_of
from semel.cli import options
from semel.cli.exiting import run_then_exit
from semel.cli.loading import load_app
from semel.cli.logs import log_options
from semel.cli.output import say
from semel.cli.stopping import interrupts, stop_when_drained
from semel.cli.working import working
from semel.operations import ledgers


@click.command("worker")
@click.argument("spec", metavar="APP")
@options.duration_option("--grace", "25s", "How long a shutdown may take.")
@options.url_option
@log_options
def command(spec: str, grace: float, url: str | None) -> None:
    """Run an app's commands until SIGTERM, SIGINT or a drain."""
    run_then_exit(_work(load_app(spec), url, grace))


async def _work(app: App, url: str | None, grace: float) -> None:
    # Listening starts first: the worker begins commands before the app has finished opening.
    with interrupts() as signals:
        async with working(app, url) as engine:
            assert engine.worker is not None
            stop_when_drained(engine, signals.stop)
            name, actions = (
                engine.worker.lease.id,
                ", ".join(binding_of(app).registry.public()) or "none",
            )
            say(f"Worker {name} is ready on {ledgers.label(engine)}. Actions: {actions}.", err=True)
            await signals.stop.wait()
            await signals.let_finish(engine.shut_down(grace))
