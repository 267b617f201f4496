"""`semel token`: bearer tokens for the HTTP API."""

import click

from semel.access import tokens
from semel.cli.options import json_option, url_option, with_ledger
from semel.cli.output import plain, print_json, print_table
from semel.core.command import moment


@click.group()
def command() -> None:
    """Create, list and revoke tokens for the HTTP API."""


@command.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(tokens.ROLES, case_sensitive=False),
    required=True,
    help="A viewer reads; a caller also submits and reports outcomes; an operator also decides.",
)
@url_option
def create(name: str, role: str, url: str | None) -> None:
    """Print a new token, once. NAME is the actor on all that it does."""
    click.echo(with_ledger(url, lambda engine: tokens.create(engine, name, role), create=True))
    click.echo("Keep it now: the ledger stores only its hash.", err=True)


@command.command("list")
@url_option
@json_option
def list_(url: str | None, as_json: bool) -> None:
    """Show each token's name and role."""
    found = with_ledger(url, tokens.all_tokens)
    rows = [(t.name, t.role, _when(t.created_at), _when(t.revoked_at)) for t in found]
    if not as_json:
        print_table(("Name", "Role", "Created", "Revoked"), rows)
        return
    for row in rows:
        print_json(dict(zip(("name", "role", "createdAt", "revokedAt"), row, strict=True)))


@command.command()
@click.argument("name")
@url_option
def revoke(name: str, url: str | None) -> None:
    """Stop a token from working, on every server at once."""
    with_ledger(url, lambda engine: tokens.revoke(engine, name))
    click.echo(f"Revoked {plain(name)}.")


def _when(seconds: float | None) -> str | None:
    return None if seconds is None else moment(seconds).isoformat(timespec="seconds")
