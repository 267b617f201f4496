"""`semel settle`"""

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from pathlib import Path
from typing import Any

import click

from semel.app import binding_of
from semel.cli import EXIT_BAD_INPUT, EXIT_UNFINISHED, options
from semel.cli.exiting import app_prints_to_stderr, printing_results
from semel.cli.loading import file_of, load_app
from semel.cli.output import counted, print_json, say
from semel.cli.reading import reading_options
from semel.cli.table_output import require_room, require_writable, writing
from semel.core.errors import Error, InvalidInput
from semel.core.statement import LISTS, Item, StatementReport
from semel.operations import ledgers, statements
from semel.operations.statements import Files
from semel.runtime.binding import Binding
from semel.runtime.deciding import signature
from semel.runtime.definition import Definition
from semel.runtime.engine import open_existing
from semel.tabular.files import copy_of
from semel.tabular.parameters import sources_of
from semel.tabular.table import Reading

_ITEMS_SHOWN = 10
_NEED_NOBODY = ("happened", "did_not_happen", "agreed")


@dataclass(frozen=True)
class _Choices:
    lag: float
    retry: bool
    yes: bool
    dry_run: bool
    out: Path | None
    actor: str
    note: str | None
    as_json: bool


def _zone(ctx: click.Context, option: click.Parameter, name: str | None) -> tzinfo | None:
    return statements.zone_named(name, "--timezone")


def _covers(ctx: click.Context, option: click.Parameter, given: Any) -> tuple[date, date] | None:
    if given is None:
        return None
    first, last = (options.day_or_time(text, "--covers") for text in given)
    days = [each.date() if isinstance(each, datetime) else each for each in (first, last)]
    if days[0] > days[1]:
        raise InvalidInput("--covers ends before it begins")
    return first, last


@click.command("settle")
@click.argument("spec", metavar="APP")
@click.argument("name", metavar="ACTION")
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--reference", multiple=True, metavar="COLUMN", help="Where a table has the tokens.")
@click.option("--result", metavar="COLUMN", help="The result of each command that it settles.")
@reading_options
@click.option(
    "--direction",
    type=click.Choice(["debit", "credit"]),
    help="How camt.053 or MT940 books the action's effects. By default as debits.",
)
@click.option(
    "--covers",
    nargs=2,
    metavar="FIRST LAST",
    callback=_covers,
    help="The days, or times, for which it lists everything.",
)
@click.option("--timezone", metavar="ZONE", callback=_zone, help="Of times that name none.")
@options.duration_option("--lag", "1d", "How long after an attempt the target may still book it.")
@click.option("--retry", is_flag=True, help="Let the commands that did not happen try again.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. Required without a terminal.")
@click.option("--dry-run", is_flag=True, help="Show the report, and settle nothing.")
@click.option("--out", type=click.Path(path_type=Path), help="Write the report: CSV or .xlsx.")
@options.actor_option
@options.note_option
@options.url_option
@options.json_option
def command(
    spec: str,
    name: str,
    paths: tuple[Path, ...],
    reference: tuple[str, ...],
    result: str | None,
    columns: tuple[str, ...],
    reading: Reading,
    direction: str | None,
    covers: tuple[date, date] | None,
    timezone: tzinfo | None,
    url: str | None,
    **given: Any,
) -> None:
    """Settle an action's doubts from a statement: camt.053, MT940, CSV, xlsx or ods.

    It shows the report, and asks before it applies it. The exit status is 0 if nothing is left for
    a person, 2 if nothing was applied because of a fault, and otherwise 3.
    """
    choices = _Choices(**given)
    if len(paths) > statements.MOST_FILES:
        raise InvalidInput(f"give at most {statements.MOST_FILES} files at once")
    with app_prints_to_stderr(choices.as_json):
        binding = binding_of(load_app(spec))
    action, url = binding.registry.require(name), binding.chosen_url(url)
    if choices.out is not None:
        read = [*paths, file_of(spec), ledgers.ledger_file(url)]
        require_writable(choices.out, [path for path in read if path is not None])
    sources = sources_of(columns, action.name, action.codec.parameters)
    about = statements.Choices(reading, reference, sources, result, direction, covers, timezone)
    with contextlib.ExitStack() as stack:
        files = Files([stack.enter_context(copy_of(path)) for path in paths], action, about)
        try:
            report = asyncio.run(_settle(binding, url, action, files, choices))
        except KeyboardInterrupt:
            raise Error("interrupted; run the same command again to carry on") from None
    with printing_results():
        _write(report, choices)
    if report.warning:
        sys.exit(EXIT_BAD_INPUT)
    if any(count for kind, count in report.counts.items() if kind not in _NEED_NOBODY):
        sys.exit(EXIT_UNFINISHED)


async def _settle(
    binding: Binding, url: str, action: Definition, files: Files, choices: _Choices
) -> StatementReport:
    by = signature(choices.actor, choices.note, None)
    async with open_existing(url, registry=binding.registry) as engine:
        found = await statements.examine(engine, action, files.statement, choices.lag)
        report = statements.report(found)
        if choices.out is not None:
            require_room(choices.out, sum(report.counts.values()))
        say(f"Ledger: {ledgers.label(engine)}", err=choices.as_json)
        for line in (*_about_the_files(files, report), *_about_the_lists(report, choices.retry)):
            say(line, err=choices.as_json)
        if report.warning or choices.dry_run:
            say(report.warning or "A dry run: nothing was settled.", err=choices.as_json)
            return report
        _ask(choices)
        applied = await statements.apply_to_ledger(found, by, retry=choices.retry)
    for line in _afterwards(report, applied, choices.retry):
        say(line, err=choices.as_json)
    return applied


def _ask(choices: _Choices) -> None:
    if choices.yes:
        return
    if not sys.stdin.isatty():
        raise InvalidInput("there is no terminal to ask on; pass --yes. Nothing was settled")
    try:
        click.confirm("Apply this report?", abort=True, err=True)
    except click.Abort:
        raise InvalidInput("stopped; nothing was settled") from None


def _about_the_files(files: Files, report: StatementReport) -> Iterator[str]:
    yield f"Statement: {report.name}, {counted(report.lines, 'line')}, SHA-256 {report.digest}"
    yield from statements.about_the_files(files, statements.shown_time)


def _about_the_lists(report: StatementReport, retry: bool) -> Iterator[str]:
    for kind, count in report.counts.items():
        if count:
            meaning = statements.MEANINGS[kind].format("try again" if retry else "stop")
            yield f"{count:,} {kind.replace('_', ' ')} ({meaning})"
        if count and kind != "agreed":
            yield from map(_described, getattr(report, kind)[:_ITEMS_SHOWN])
            if count > _ITEMS_SHOWN:
                yield f"  and {count - _ITEMS_SHOWN:,} more; --out report.csv lists them all"


def _described(item: Item) -> str:
    what = f"{item.key}, id {item.id}" if item.id else f"{item.reference!r:.120}"
    where = f" ({item.places})" if item.places else ""
    return f"  {what}{where}: {item.reason}" if item.id and item.reason else f"  {what}{where}"


def _afterwards(shown: StatementReport, applied: StatementReport, retry: bool) -> Iterator[str]:
    if applied.counts != shown.counts:
        yield "Some commands changed after the report. This is what was applied:"
        yield from _about_the_lists(applied, retry)
    yield "Applied."
    yield from (_described(item) for item in applied.did_not_happen if item.reason)
    if applied.did_not_happen:
        yield (
            "A worker will run those that did not happen."
            if retry
            else ("Those that did not happen run again only after `semel retry ID`.")
        )
    if any(applied.counts[kind] for kind in statements.KINDS):
        yield "`semel findings` lists what needs a person, until it is dismissed."


def _write(report: StatementReport, choices: _Choices) -> None:
    def items() -> Iterator[tuple[str, Item]]:
        return ((kind, item) for kind in LISTS for item in getattr(report, kind))

    if choices.out is not None:
        with writing(choices.out) as write:
            write(["list", *Item._fields])
            for kind, item in items():
                write([kind, *(cell or "" for cell in item)])
    if choices.as_json:
        for kind, item in items():
            print_json({"list": kind, **item._asdict(), "applied": report.applied})
