"""`semel mcp`"""

from contextlib import nullcontext

import click

from semel import extras
from semel.app import App, binding_of
from semel.cli import options
from semel.cli.loading import load_app
from semel.cli.logs import log_options
from semel.cli.serving_mcp import Service, serve, transport_options
from semel.core.errors import InvalidInput
from semel.runtime.definition import Definition


@click.command("mcp")
@click.argument("spec", metavar="APP")
@click.option("--action", "names", metavar="NAME", multiple=True, help="Serve it. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="Serve every action and workflow.")
@transport_options
@options.duration_option("--wait", "25s", "How long a call waits for its outcome.")
@options.grace_option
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
    from semel.mcp import catalogue
    from semel.mcp.tools import Tools

    def service() -> Service:
        app = load_app(spec)
        offers = catalogue.offers(_chosen(app, names, everything))
        return Service(app, lambda engine: nullcontext(Tools(engine, offers, wait)), url, grace)

    serve(service, http, host, port, actor)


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
