"""`semel list`"""

import asyncio
import dataclasses
from collections.abc import AsyncIterator
from typing import Any

import click

from semel.cli import options
from semel.cli.output import print_json, print_table, say
from semel.cli.story import when
from semel.core import command as views
from semel.core.command import record_of
from semel.core.limits import PAGE_ROWS, checked_name
from semel.core.rule import State
from semel.operations import ledgers
from semel.operations.commands import Search
from semel.runtime import reading
from semel.runtime.engine import Engine

_PAGE = 200
_HEADINGS = ("ID", "APP", "ACTION", "KEY", "STATE", "ACCEPTED (UTC)", "REASON")


@click.command("list")
@click.option("--state", type=click.Choice([state.value for state in State]))
@click.option("--action", metavar="NAME")
@click.option("--key", metavar="KEY")
@click.option("--key-prefix", metavar="TEXT")
@click.option("--parent", metavar="ID", help="The children of this workflow.")
@click.option("--subject", metavar="NAME", help="Those that are about this person.")
@click.option("--token", metavar="TOKEN", help="The one that a target knows by this token.")
@options.moment_option("--since", "Accepted at this time or later, as in 2026-06-30.")
@options.moment_option("--until", "Accepted before this time.")
@click.option("--conflict", is_flag=True, help="Those whose evidence contradicts a decision.")
@click.option("--newest-first", is_flag=True, help="By default the oldest come first.")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, metavar="N")
@click.option("--after", metavar="ID", help="Carry on after this command.")
@options.app_option
@options.url_option
@options.json_option
def command(url: str | None, as_json: bool, **filters: Any) -> None:
    """List commands in order of acceptance."""
    search = Search(**filters)
    if search.app is not None:
        checked_name(search.app, "--app")
    if search.limit > PAGE_ROWS and not as_json:
        raise click.UsageError(f"a table holds up to {PAGE_ROWS:,} commands; for more, use --json")
    asyncio.run(_print(url, search, as_json))


async def _print(url: str | None, search: Search, as_json: bool) -> None:
    table, shown, last = [], 0, ""
    async with options.existing_ledger(url) as engine:
        async for found in _commands(engine, search):
            if shown == search.limit:
                break
            shown, last = shown + 1, found.id
            if as_json:
                print_json(views.as_json(found))
            else:
                about = record_of(found).app, found.action, found.key, found.state
                table.append((found.id, *about, when(found.created_at), (found.reason or "")[:80]))
        else:
            last = ""
    if table:
        print_table(_HEADINGS, table, whole=["ID"])
    elif not as_json:
        say(f"No command matches in {ledgers.label(engine)}.", err=True)
    if last:
        say(f"There are more: raise --limit, or add --after {last}", err=True)


async def _commands(engine: Engine, search: Search) -> AsyncIterator[views.Command]:
    search = dataclasses.replace(search, limit=min(search.limit + 1, _PAGE))
    while page := await reading.find(engine, search):
        for found in page:
            yield found
        if len(page) < search.limit:
            return
        search = dataclasses.replace(search, after=page[-1].id)
