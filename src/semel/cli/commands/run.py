"""`semel run`"""

import asyncio
import contextlib
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from semel.app import App, binding_of
from semel.cli import options
from semel.cli.arguments import Arguments
from semel.cli.batch.layout import KeyTemplate
from semel.cli.batch.progress import progress_bar
from semel.cli.batch.report import RunReport
from semel.cli.batch.runner import Runner
from semel.cli.batch.spool import Spool
from semel.cli.batch.stored_lookalikes import refuse_stored_lookalikes
from semel.cli.batch.survey import Survey, hasten_doubts, survey
from semel.cli.batch.validation import Validation
from semel.cli.exiting import (
    app_prints_to_stderr,
    exit_after,
    nothing_accepted_yet,
    printing_results,
)
from semel.cli.foreground import foreground_worker
from semel.cli.loading import file_of, load_app
from semel.cli.logs import log_options, not_logging_a_new_ledger
from semel.cli.output import JSON_LOG, counted, plain, print_json, say
from semel.cli.reading import reading_options
from semel.cli.table_output import require_room, require_writable
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.operations.ledgers import ledger_file
from semel.runtime.definition import Definition
from semel.tabular.files import copy_of
from semel.tabular.parameters import sources_of
from semel.tabular.table import Reading


@dataclass(frozen=True)
class _Choices:
    file: Path
    key: str
    yes: bool
    dry_run: bool
    limit: int | None
    out: Path | None
    skip_conflicts: bool
    keep_last: bool
    subject: str | None
    columns: tuple[str, ...]
    reading: Reading
    wait: float
    priority: int | None
    actor: str
    as_json: bool


@click.command("run")
@click.argument("spec", metavar="APP")
@click.argument("name", metavar="ACTION")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--key", required=True, metavar="TEMPLATE", help="As in 'payroll-04/{employee_id}'.")
@click.option("--subject", metavar="TEMPLATE", help="Whom a row is about, for `semel erase`.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. Required without a terminal.")
@click.option("--dry-run", is_flag=True, help="Validate and count, but create and change nothing.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Start at most N new rows.")
@click.option("--out", type=click.Path(path_type=Path), help="Write the outcomes: CSV or .xlsx.")
@click.option("--skip-conflicts", is_flag=True, help="Run the other rows when some conflict.")
@click.option("--keep-last", is_flag=True, help="Run the last row although it looks like a total.")
@reading_options
@options.wait_option
@options.priority_option
@options.actor_option
@options.url_option
@options.json_option
@log_options
def command(spec: str, name: str, url: str | None, **given: Any) -> None:
    """Run one command for each row of a CSV, xlsx, ods or JSON Lines file.

    Running it again is harmless, and carries on. The exit status is 0 if all succeeded, 1 if some
    failed, 2 if nothing was accepted, and 3 if some are in doubt or unfinished.
    """
    choices = _Choices(**given)
    checked_name(choices.actor, "--actor")
    with contextlib.ExitStack() as stack:
        with nothing_accepted_yet():
            with app_prints_to_stderr(choices.as_json):
                app = load_app(spec)
            action, url = binding_of(app).registry.require(name), binding_of(app).chosen_url(url)
            if choices.out is not None:
                read = [choices.file, file_of(spec), ledger_file(url)]
                require_writable(choices.out, [path for path in read if path is not None])
            spool = Spool(stack.enter_context(tempfile.TemporaryFile()))
            arguments = Arguments(action)
            key = KeyTemplate(choices.key, arguments)
            sources = sources_of(choices.columns, action.name, arguments.parameters)
            copy = stack.enter_context(copy_of(choices.file))
            about = choices.subject
            subject = None if about is None else KeyTemplate(about, arguments, "--subject")
            file = Validation(copy, choices.reading, key, arguments, sources, subject)
            found = _prepare(app, action, url, spool, file, choices)
        if not choices.dry_run:
            exit_after(_run(app, action, url, spool, file, found, choices))


def _prepare(
    app: App, action: Definition, url: str, spool: Spool, file: Validation, choices: _Choices
) -> Survey:
    file.fill(spool, keep_last=choices.keep_last)
    if choices.out is not None:
        require_room(choices.out, spool.count)
    found = asyncio.run(survey(url, app.name, action, spool))
    if found.exists and found.new:
        asyncio.run(refuse_stored_lookalikes(url, app.name, action, spool, file.key.prefix))
    _describe(found, spool, file, choices)
    new = found.new if choices.limit is None else min(found.new, choices.limit)
    count = new + found.unfinished
    asks = count > 0 and not (choices.yes or choices.dry_run) and sys.stdin.isatty()
    if found.conflicting and not (choices.skip_conflicts or asks):
        # Conflicts often mean that --key is still last month's. The new rows would then run now,
        # and a second time once the key is corrected.
        raise InvalidInput(
            f"{counted(found.conflicting, 'row')} in conflict with the ledger; nothing was "
            "accepted. Correct the file or --key, or pass --skip-conflicts to run the other rows"
        )
    if choices.dry_run:
        say("A dry run: nothing was accepted.", err=choices.as_json)
    elif asks:
        _ask(action.name, count, found.conflicting)
    elif not (choices.yes or sys.stdin.isatty()):
        raise InvalidInput("there is no terminal to ask on; pass --yes. Nothing was accepted")
    return found


def _ask(action: str, count: int, conflicting: int) -> None:
    start = "Run"
    if conflicting:
        say("If --key is an earlier batch's, say no: new rows would run again later.", err=True)
        start = f"Skip {counted(conflicting, 'conflicting row')} and run"
    click.confirm(plain(f"{start} {action} for {counted(count, 'row')}?"), abort=True, err=True)


def _describe(found: Survey, spool: Spool, file: Validation, choices: _Choices) -> None:
    unit, unused = file.table.unit, file.unused
    if not (found.exists or choices.dry_run or click.get_current_context().meta.get(JSON_LOG)):
        not_logging_a_new_ledger()  # the first line below says so
    fresh = "" if found.exists else " (new: it remembers no earlier run)"
    unfinished = f" ({found.unfinished:,} unfinished)" if found.unfinished else ""
    lines = [
        f"Ledger: {found.label}{fresh}",
        f"{counted(spool.count, 'row')}: {found.new:,} new, "
        f"{found.replayed:,} replayed{unfinished}, {found.conflicting:,} conflicting",
        *(f"  {unit} {s.row.line}, {s.row.key}: {s.conflict}" for s in found.conflicts),
        *file.remarks,
    ]
    if unused:
        lines.append(f"Unused columns: {', '.join(name[:80] for name in unused)}")
    for line in lines:
        say(line, err=choices.as_json)
    if choices.dry_run and choices.as_json:
        counts = {name: getattr(found, name) for name in ("new", "replayed", "conflicting")}
        print_json({"ledger": found.label, "rows": spool.count, **counts, "unusedColumns": unused})


async def _run(
    app: App,
    action: Definition,
    url: str,
    spool: Spool,
    file: Validation,
    found: Survey,
    choices: _Choices,
) -> int:
    if found.unfinished:
        await hasten_doubts(url, app.name, action, spool)
    with app_prints_to_stderr(choices.as_json):
        async with foreground_worker(app, url, choices.wait) as job:
            with progress_bar(spool.count) as advance:
                runner = Runner(job, action, choices.actor, choices.priority, advance)
                await job.do(runner.run(spool, choices.limit))
    report = RunReport(action, file, job.began_at)
    with printing_results():
        await report.gather(url, app.name, spool, choices.out, choices.as_json)
        for line in filter(None, (runner.why_stopped, *report.lines())):
            say(line, err=choices.as_json)
    return report.status
