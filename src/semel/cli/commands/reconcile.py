"""`semel reconcile`"""

import asyncio

import click

from semel.app import App, binding_of
from semel.cli import options
from semel.cli.loading import load_app
from semel.cli.output import print_json, say
from semel.cli.working import working
from semel.core.answers import error_for
from semel.operations import on_request
from semel.resources.model import RECONCILE_PREFIX


@click.command("reconcile")
@click.argument("app")
@options.wait_option
@options.url_option
@options.json_option
def command(app: str, wait: float, url: str | None, as_json: bool) -> None:
    """Ask the targets which resources are gone, and mark those orphaned."""
    asyncio.run(_reconcile(load_app(app), wait, url, as_json))


async def _reconcile(app: App, wait: float, url: str | None, as_json: bool) -> None:
    on_request.work_only_on_request(binding_of(app).registry)
    async with working(app, url):
        if not (asked := await app.reconcile()):
            say("No action of this app has a reconcile.", err=True)
        for submitted in asked:
            done = await app.wait(submitted.id, timeout=wait)
            if (counts := done.result) is None:
                raise error_for(done)
            action = done.action.removeprefix(RECONCILE_PREFIX)
            total, in_force, orphaned = counts["asked"], counts["in_force"], counts["orphaned"]
            if as_json:
                print_json(
                    {"action": action, "asked": total, "inForce": in_force, "orphaned": orphaned}
                )
            else:
                say(f"{action}: {total} asked about, {in_force} in force, {orphaned} orphaned.")
