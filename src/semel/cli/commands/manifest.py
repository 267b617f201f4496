"""`semel manifest`"""

import json

import click

from semel.app import binding_of
from semel.cli import EXIT_FAILED
from semel.cli.loading import load_app
from semel.cli.options import parsed_json
from semel.cli.output import say
from semel.cli.planning import read_text
from semel.core.errors import InvalidInput

_FROZEN_BYTES = 64 * 1024 * 1024


@click.command("manifest")
@click.argument("app")
@click.option("--check", metavar="FILE", help="Compare with this copy; exit 1 if they differ.")
def command(app: str, check: str | None) -> None:
    """Print all that an app declares, as JSON."""
    from semel.modules.manifest import differences, manifest

    text = json.dumps(manifest(binding_of(load_app(app)).registry), indent=2, sort_keys=True)
    if check is None:
        click.echo(text)
        return
    frozen = parsed_json(read_text(check, _FROZEN_BYTES), check)
    if not isinstance(frozen, dict):
        raise InvalidInput(f"{check} is not a manifest: it holds no JSON object")
    changes = list(differences(frozen, json.loads(text)))
    for line in changes or [f"The declarations match {check}."]:
        say(line)
    if changes:
        raise click.exceptions.Exit(EXIT_FAILED)
