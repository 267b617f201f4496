"""`semel plan`"""

from __future__ import annotations

import json
import re
import sys
from typing import TYPE_CHECKING, Any

import click

from semel.cli import EXIT_BAD_INPUT, options, planning
from semel.cli.loading import load_app
from semel.cli.output import print_json, say
from semel.cli.planning import with_plans
from semel.core.errors import InvalidInput, NotAllowed
from semel.plans.report import checked_plan, report_as_json
from semel.plans.source import SOURCE_BYTES

if TYPE_CHECKING:
    from semel.operations.run_controls import Control


@click.group()
def command() -> None:
    """Check, publish, start and steer plans."""


_ledger_options = options.all_of(options.app_option, options.url_option, options.json_option)


@command.command()
@click.argument("app")
@click.argument("file")
@options.url_option
@options.json_option
def check(app: str, file: str, url: str | None, as_json: bool) -> None:
    """The dry run: report every problem, touching no target."""
    text = planning.read_text(file, SOURCE_BYTES)
    report = with_plans(load_app(app), url, lambda plans: plans.check(text, file=file))
    if as_json:
        print_json(report_as_json(report))
    else:
        planning.print_report(report)
        if (plan := checked_plan(report)) is not None:
            say(f"{plan.name} passes.")
    if report.problems:
        raise click.exceptions.Exit(EXIT_BAD_INPUT)


@command.command()
@click.argument("app")
@click.argument("file")
@click.option("--yes", is_flag=True, help="Do not ask about destructive steps.")
@options.actor_option
@options.url_option
def publish(app: str, file: str, yes: bool, actor: str, url: str | None) -> None:
    """Store a plan that passes the dry run, and begin its schedule."""
    loaded, text = load_app(app), planning.read_text(file, SOURCE_BYTES)
    report = with_plans(loaded, url, lambda plans: plans.check(text, file=file))
    planning.print_report(report)
    if report.problems:
        raise InvalidInput(f"{file} does not pass, so it was not published")
    if report.destructive and not yes:
        if not (sys.stdin.isatty() and click.confirm("It has destructive steps. Publish it?")):
            raise NotAllowed(f"{file} has destructive steps; to publish it, confirm or give --yes")
    plan = with_plans(
        loaded,
        url,
        lambda plans: plans.publish(text, file=file, destructive=True, actor=actor),
        create=True,
    )
    say(f"{plan['name']} is published as version {plan['version']}.")
    if plan["held"]:
        say("Its schedule is held until `semel plan release`.")


@command.command()
def schema() -> None:
    """Print the JSON Schema of a plan, for editors."""
    from semel.plans.model import Plan

    click.echo(json.dumps(Plan.model_json_schema(), indent=2))


@command.command()
@click.argument("name")
@click.option("--key", required=True, help="Names this run. The same key starts no second one.")
@click.option("--event", metavar="JSON", help="Stands in for the event that would trigger it.")
@options.actor_option
@_ledger_options
def start(
    name: str, key: str, event: str | None, actor: str, app: str, url: str, as_json: bool
) -> None:
    """Start a run of a published plan, and print its id."""
    fields = None if event is None else options.parsed_json(event, "--event")
    run = with_plans(app, url, lambda plans: plans.start(name, key=key, event=fields, actor=actor))
    if as_json:
        print_json(run)
        return
    say(run["id"])
    if run["replayed"]:
        say(f"That key had started this run already. It is {planning.state_of(run)}.", err=True)


@command.command("list")
@_ledger_options
def list_(app: str, url: str, as_json: bool) -> None:
    """Show the published plans."""
    found = with_plans(app, url, lambda plans: plans.list())
    if not as_json:
        for plan in found:
            stopped = "retired" if plan["retired"] else "held" if plan["held"] else None
            plan["nextFireTime"] = stopped or plan["nextFireTime"]
    columns = {"name": "Plan", "app": "App", "version": "Version", "nextFireTime": "Next"}
    planning.print_rows(found, {**columns, "trigger": "Trigger"}, as_json)


@command.command()
@click.argument("name", required=False)
@click.option("--limit", type=int, default=50, show_default=True)
@click.option("--after", metavar="RUN", help="The last run of the page before.")
@_ledger_options
def runs(name: str | None, limit: int, after: str, app: str, url: str, as_json: bool) -> None:
    """Show runs, newest first."""
    found = with_plans(app, url, lambda plans: plans.runs(name, limit=limit, after=after))
    if not as_json:
        found = [{**run, "state": planning.state_of(run)} for run in found]
    columns = {"id": "Id", "plan": "Plan", "state": "State", "teardown": "Teardown"}
    planning.print_rows(found, {**columns, "startedAt": "Started", "reason": "Reason"}, as_json)


@command.command()
@click.argument("run_or_plan")
@_ledger_options
def show(run_or_plan: str, app: str, url: str, as_json: bool) -> None:
    """Show a run by its id, or a plan by its name, with its log."""
    is_run = re.fullmatch(r"[0-9a-f]{32}", run_or_plan)
    found = with_plans(app, url, lambda plans: (plans.run if is_run else plans.plan)(run_or_plan))
    if as_json:
        print_json(found)
    elif is_run:
        planning.print_run(found)
    else:
        for line in found["source"].splitlines():
            say(line)
        planning.print_log(found["log"])


@command.command()
@click.argument("name")
@click.argument("new_name")
@options.actor_option
@options.app_option
@options.url_option
def rename(name: str, new_name: str, actor: str, app: str, url: str) -> None:
    """Rename a plan. Its schedule, runs and used keys go with it."""
    with_plans(app, url, lambda plans: plans.rename(name, new_name, actor=actor))
    say(f"{name} is now {new_name}. Change the name in its file too.")


@command.command()
@click.argument("name")
@options.actor_option
@options.app_option
@options.url_option
def retire(name: str, actor: str, app: str, url: str) -> None:
    """Let nothing start a plan, until it is published again."""
    with_plans(app, url, lambda plans: plans.retire(name, actor=actor))
    say(f"{name} is retired. Its runs under way go on.")


def _add_control(control: Control, help: str) -> click.Command:
    @command.command(control, help=help)
    @click.argument("run")
    @click.option("--version", type=int, help="Refuse if the run is no longer at this version.")
    @options.note_option
    @options.actor_option
    @_ledger_options
    def apply(run: str, app: str, url: str, as_json: bool, **how: Any) -> None:
        summary = with_plans(app, url, lambda plans: plans.control(run, control, **how))
        if as_json:
            print_json(summary)
        else:
            say(f"Recorded. `semel plan show {run}` says how the run stands.")

    return apply


_add_control("pause", "Start no further step of a run.")
_add_control("resume", "Let a paused run go on.")
_add_control("cancel", "End a run, and take down what it put up.")
_STEP = click.Argument(["step"], required=False)
_add_control("skip", "Go on without a step; by default, the one in the way.").params.append(_STEP)
_add_control("retry", "Try a step again; by default, the one in the way.").params += [
    _STEP,
    click.Option(["--force"], is_flag=True, help="Even if it is in doubt, and may act twice."),
]


def _add_hold(verb: str, held: bool, help: str) -> None:
    @command.command(verb, help=help)
    @click.argument("name")
    @options.actor_option
    @options.app_option
    @options.url_option
    def apply(name: str, actor: str, app: str, url: str) -> None:
        plan = with_plans(app, url, lambda plans: plans.hold(name, held, actor=actor))
        say(f"{name} is held." if held else f"{name} fires next at {plan['nextFireTime']}.")


_add_hold("hold", True, "Stop a plan's schedule from firing.")
_add_hold("release", False, "Let a held schedule fire again, from now on.")
