"""What the commands about plans and resources share: reaching them, and printing them."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from semel.app import binding_of
from semel.cli.output import print_json, print_table, say
from semel.core.errors import InvalidInput
from semel.core.limits import checked_name
from semel.operations.ledgers import ledger_url
from semel.plans.report import DryRunReport, place, problem_lines
from semel.runtime.engine import Engine, open_existing
from semel.runtime.registry import Registry

if TYPE_CHECKING:
    from semel.app import App
    from semel.operations.plans import Plans

T = TypeVar("T")
Json = dict[str, Any]


def with_plans(
    app: App | str | None,
    url: str | None,
    work: Callable[[Plans], Awaitable[T]],
    *,
    create: bool = False,
) -> T:
    """`app` is an app, or only its name. The ledger is opened if and when the work needs it."""
    from semel.operations.plans import Plans

    if app is None or isinstance(app, str):
        registry, url = Registry(checked_name(app, "--app") if app else ""), ledger_url(url)
    else:
        registry, url = binding_of(app).registry, binding_of(app).chosen_url(url)
    opened: list[Engine] = []

    async def run() -> T:
        async with contextlib.AsyncExitStack() as stack:

            async def ready() -> Engine:
                if not opened:
                    opening = open_existing(url, registry=registry, create=create)
                    opened.append(await stack.enter_async_context(opening))
                return opened[0]

            return await work(Plans(registry, ready))

    return asyncio.run(run())


def read_text(path: str, most_bytes: int) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(most_bytes + 1)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8; save it as UTF-8") from None
    if len(text) > most_bytes:
        raise InvalidInput(f"{path} is over the limit of {most_bytes:,} bytes")
    return text


def print_report(report: DryRunReport) -> None:
    for budget, asked, cap in report.budgets:
        say(f"Budget {budget}: {asked} asked, cap {cap}.")
    for step in report.steps:
        if step.cost is None:
            say(f"{place(report, step.line)}: the cost of {step.action} is known only in a run.")
    if report.fire_times:
        say(f"Next fire times: {', '.join(report.fire_times)}")
    if report.destructive:
        say(f"Destructive: {', '.join(report.destructive)}")
    for line in problem_lines(report):
        say(line, err=True)


def print_rows(rows: Sequence[Json], columns: dict[str, str], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print_json(row)
    else:
        cells = [[row[name] for name in columns] for row in rows]
        print_table(list(columns.values()), cells, whole=["Id"])


def print_resources(resources: Sequence[Json]) -> None:
    def revert(resource: Json) -> str | None:
        latest = resource["revert"] if resource["state"] == "in_force" else None
        return latest and f"{latest['state']}: {latest['reason'] or ''}"

    rows = [(r["id"], r["action"], r["ref"], r["state"], revert(r)) for r in resources]
    print_table(("Id", "Action", "Ref", "State", "Revert"), rows, whole=["Id"])


def state_of(run: Json) -> str:
    is_partial = run["state"] == "completed" and run["skippedSteps"]
    return "partly completed" if is_partial else str(run["state"])


def print_run(run: Json) -> None:
    say(f"Run {run['id']} of {run['plan']} (version {run['planVersion']}) is {state_of(run)}.")
    if run["reason"] and state_of(run) != "completed":
        say(run["reason"])
    if run["endedAt"]:
        say(f"Teardown: {run['teardown']}.")
    for name, budget in run["budgets"].items():
        say(f"Budget {name}: {budget['used']} used, cap {budget['cap']}.")
    steps = [
        (
            s["name"],
            s["action"],
            s["state"] + " (skipped)" * s["skipped"],
            s["command"],
            s["reason"],
        )
        for phase in run["phases"]
        for s in phase["steps"]
    ]
    say("")
    print_table(("Step", "Action", "State", "Command", "Reason"), steps, whole=["Command"])
    if run["resources"]:
        say("")
        print_resources(run["resources"])
    print_log(run["log"])


def print_log(lines: Sequence[Json]) -> None:
    say("")
    for line in lines:
        say(f"{line['at'][:19]}Z  {line['text']}")
