"""Options that many commands share, and the ledger they lead to."""

import asyncio
import contextlib
import getpass
import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from datetime import UTC, date, datetime, time
from typing import Any, TypeVar

import click

from semel.core.command import first_shown_as
from semel.core.durations import seconds
from semel.core.errors import InvalidInput
from semel.core.limits import PRIORITY, checked_name
from semel.operations.ledgers import DEFAULT_URL, ledger_url
from semel.runtime.engine import Engine, open_existing
from semel.runtime.registry import Registry

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

url_option = click.option(
    "--url",
    metavar="URL",
    help=f"The ledger. By default the app's, else $SEMEL_URL, else {DEFAULT_URL}.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def existing_ledger(url: str | None) -> AbstractAsyncContextManager[Engine]:
    """For commands that need no app code. It starts no work and creates no ledger."""
    return open_existing(ledger_url(url))


def with_ledger(
    url: str | None,
    work: Callable[[Engine], Awaitable[T]],
    *,
    app: str | None = None,
    create: bool = False,
) -> T:
    """Do the work on the ledger. Given `app`, the engine looks only at that app."""
    registry = Registry(checked_name(app, "--app")) if app else None

    async def run() -> T:
        async with open_existing(ledger_url(url), registry=registry, create=create) as engine:
            return await work(engine)

    return asyncio.run(run())


def all_of(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator for several options, which the help lists in the order given."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def default_actor() -> str:
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        return f"cli:{getpass.getuser()}"
    return "cli"


def _seconds(ctx: click.Context, option: click.Parameter, value: str) -> float:
    return seconds(value, option.opts[0])


def duration_option(name: str, default: str, help: str) -> Callable[[F], F]:
    return click.option(
        name, metavar="DURATION", default=default, show_default=True, callback=_seconds, help=help
    )


def day_or_time(text: str, option: str) -> date:
    """A `datetime` if it has a time of day."""
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        found = None
    if found is None or not 1900 <= found.year <= 9000:
        raise InvalidInput(
            f"{option} {text!r:.80}: write it as 2026-06-30 or 2026-06-30T09:00+02:00"
        )
    return found if len(text) > len("2026-06-30") else found.date()


def _moment(ctx: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    found = day_or_time(text, option.opts[0])
    moment = found if isinstance(found, datetime) else datetime.combine(found, time())
    return first_shown_as(moment.replace(tzinfo=moment.tzinfo or UTC))


def moment_option(name: str, help: str) -> Callable[[F], F]:
    """The command gets seconds since 1970, or None."""
    help = f"{help} It is in UTC unless it has an offset."
    return click.option(name, metavar="TIME", callback=_moment, help=help)


def port_option(name: str, default: int, purpose: str) -> Callable[[F], F]:
    help = f"{purpose} 0 takes any that is free."
    port = click.IntRange(0, 65_535)
    return click.option(name, type=port, default=default, show_default=True, help=help)


actor_option = click.option(
    "--actor", metavar="NAME", default=default_actor, help="Who is acting. By default cli:USER."
)
app_option = click.option("--app", metavar="NAME", help="Look only at this app in the ledger.")
note_option = click.option("--note", metavar="TEXT", help="Why. It is kept on record.")
rewrite_option = click.option(
    "--rewrite", is_flag=True, help="Also write the files afresh. Workers wait meanwhile."
)
OLD_COPIES = "The database's files may still hold old copies; --rewrite removes them."
priority_option = click.option(
    "--priority",
    type=click.IntRange(-PRIORITY, PRIORITY),
    metavar="N",
    help="A higher one starts first. By default 0.",
)
grace_option = duration_option("--grace", "25s", "How long a shutdown may take.")
wait_option = duration_option("--wait", "5m", "The longest wait for a check or a later attempt.")


def assignments(pairs: Iterable[str]) -> dict[str, str]:
    """Read `name=value` words. A faulty one is not quoted, as it may be a secret."""
    found: dict[str, str] = {}
    for number, pair in enumerate(pairs, 1):
        name, equals, value = pair.partition("=")
        if not (equals and name):
            raise InvalidInput(f"argument {number} must be written as name=value")
        if name in found:
            raise InvalidInput(f"{name} is given twice")
        found[name] = value
    return found


def parsed_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} is not JSON: {error}") from None
