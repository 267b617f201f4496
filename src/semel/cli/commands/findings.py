"""`semel findings`"""

from collections.abc import AsyncIterator
from typing import Any

import click

from semel.cli import options
from semel.cli.output import counted, print_json, print_table, say
from semel.cli.story import when
from semel.core.errors import InvalidInput
from semel.core.limits import PAGE_ROWS, checked_name
from semel.operations import statements
from semel.operations.statements import Finding
from semel.runtime.deciding import signature
from semel.runtime.engine import Engine

_PAGE = 200
_HEADINGS = ("ID", "KIND", "ACTION", "KEY", "STATEMENT", "FOUND (UTC)", "REASON")


@click.command("findings")
@click.option("--kind", type=click.Choice(statements.KINDS))
@click.option("--action", metavar="NAME")
@click.option("--digest", metavar="SHA256", help="Those of one statement.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="By default 100.")
@click.option("--dismiss", "ids", multiple=True, metavar="ID", help="It has been looked into.")
@click.option("--dismiss-all", is_flag=True, help="Dismiss all that the filters match.")
@options.actor_option
@options.note_option
@options.app_option
@options.url_option
@options.json_option
def command(
    ids: tuple[str, ...],
    dismiss_all: bool,
    limit: int | None,
    actor: str,
    note: str | None,
    app: str | None,
    url: str | None,
    as_json: bool,
    **wanted: Any,
) -> None:
    """List what statements have left for a person, oldest first, or dismiss it."""
    if ids and (dismiss_all or app or any(wanted.values())):
        raise InvalidInput("give --dismiss with ids, or --dismiss-all with filters, not both")
    if (note and not (ids or dismiss_all)) or (limit and (ids or dismiss_all)):
        raise InvalidInput("--note is for dismissing, and --limit is for listing")
    if (limit or 0) > PAGE_ROWS and not as_json:
        raise InvalidInput(f"a table holds up to {PAGE_ROWS:,} findings; for more, use --json")
    by = signature(actor, note, None)

    async def work(engine: Engine) -> None:
        apps = [checked_name(app, "--app")] if app else await statements.apps_with_findings(engine)
        filters = [statements.filters_of(engine, name, **wanted) for name in apps]
        if not (ids or dismiss_all):
            return await _print(_each(engine, filters), limit or 100, as_json)
        count = len(await statements.dismiss(engine, ids, by))
        for each in filters if dismiss_all else ():
            count += await statements.dismiss_all(engine, each, by)
        if as_json:
            print_json({"dismissed": count})
        else:
            say(f"Dismissed {counted(count, 'finding')}.")

    options.with_ledger(url, work)


async def _each(engine: Engine, filters: list[Any]) -> AsyncIterator[Finding]:
    for each in filters:
        after = None
        while page := await statements.open_findings(engine, each, after, _PAGE):
            for finding in page:
                yield finding
            after = page[-1].id


async def _print(findings: AsyncIterator[Finding], limit: int, as_json: bool) -> None:
    table, shown = [], 0
    async for found in findings:
        if (shown := shown + 1) > limit:
            break
        if as_json:
            print_json(statements.as_json(found))
        else:
            about = found.id, found.kind, found.action, found.key, found.statement
            table.append((*about, when(found.found_at), found.reason))
    if table:
        print_table(_HEADINGS, table, whole=["ID"])
    elif not as_json:
        say("No finding waits for a person.", err=True)
    if shown > limit:
        say("There are more: raise --limit.", err=True)
