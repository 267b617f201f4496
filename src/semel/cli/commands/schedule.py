"""`semel schedule`"""

from __future__ import annotations

import click

from semel.cli import options
from semel.cli.output import counted, print_json, print_table, say
from semel.operations import schedules
from semel.operations.schedules import Json
from semel.runtime.deciding import signature


@click.group()
def command() -> None:
    """Show, hold and release schedules."""


def _next(schedule: Json) -> str:
    coming: str = schedule["nextFireTime"] or schedule["state"]
    lacks_worker = schedule["state"] == "active" and not schedule["workerAvailable"]
    return coming + " (no live worker)" * lacks_worker


def _last_missed(schedule: Json) -> str | None:
    return next((f"{t['fireTime']} ({t['cause']})" for t in schedule["missedTicks"]), None)


@command.command("list")
@options.app_option
@options.url_option
@options.json_option
def list_(app: str | None, url: str | None, as_json: bool) -> None:
    """Show each schedule, with its next tick and the last that started nothing."""
    found = options.with_ledger(url, schedules.listed, app=app)
    if as_json:
        for schedule in found:
            print_json(schedule)
    elif found:
        rows = [
            (s["name"], s["app"], s["action"], s["cron"], s["timezone"], _next(s), _last_missed(s))
            for s in found
        ]
        print_table(("Schedule", "App", "Action", "Cron", "Zone", "Next", "Last missed"), rows)
    else:
        say("No schedules. One is stored when a worker that declares it starts.")


@command.command()
@click.argument("name")
@options.app_option
@options.url_option
@options.json_option
def show(name: str, app: str | None, url: str | None, as_json: bool) -> None:
    """Show a schedule, the ticks that started nothing, and its log."""
    found = options.with_ledger(url, lambda engine: schedules.in_full(engine, name), app=app)
    if as_json:
        print_json(found)
        return
    say(f"{name} starts {found['action']} at {found['cron']!r} in {found['timezone']}.")
    say(f"Next: {_next(found)}")
    if missed := found["missedTicks"]:
        say("")
        rows = [
            (t["fireTime"], counted(t["ticks"], "tick"), t["cause"], t["command"], t["state"])
            for t in missed
        ]
        print_table(("Not started", "Count", "Cause", "Command", "State"), rows, whole=["Command"])
    say("")
    for line in found["log"]:
        say(f"{line['at'][:19]}Z  {line['text']}")


def _add_change(verb: str, help: str) -> None:
    @command.command(verb, help=help)
    @click.argument("name")
    @options.note_option
    @options.actor_option
    @options.app_option
    @options.url_option
    def apply(name: str, note: str | None, actor: str, app: str | None, url: str | None) -> None:
        by = signature(actor, note, None)
        if verb == "remove":
            found = options.with_ledger(
                url, lambda engine: schedules.remove(engine, name, by), app=app
            )
        else:
            found = options.with_ledger(
                url, lambda e: schedules.hold(e, name, verb == "hold", by), app=app
            )
        is_active = found["state"] == "active"
        say(f"{name} fires next at {_next(found)}." if is_active else f"{name} is {_next(found)}.")


_add_change("hold", "Stop a schedule from firing.")
_add_change("release", "Let a held schedule fire again, from now on.")
_add_change("remove", "Remove a schedule that no code declares any longer.")
