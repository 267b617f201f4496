"""`semel call`"""

import contextlib

import click

from semel.app import App, binding_of
from semel.cli import exit_status, options
from semel.cli.arguments import Arguments
from semel.cli.exiting import (
    app_prints_to_stderr,
    exit_after,
    nothing_accepted_yet,
    printing_results,
)
from semel.cli.foreground import foreground_worker
from semel.cli.loading import load_app
from semel.cli.logs import log_options
from semel.cli.output import as_text, print_json, say
from semel.cli.story import headline, next_steps
from semel.core import command as views
from semel.core.answers import error_for
from semel.core.errors import Error, NotFound
from semel.core.payload import Payload
from semel.core.rule import State
from semel.operations.commands import hasten_checks
from semel.runtime import reading
from semel.runtime.engine import open_existing
from semel.runtime.request import Request


@click.command("call")
@click.argument("spec", metavar="APP")
@click.argument("name", metavar="ACTION")
@click.argument("words", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--key", required=True, metavar="KEY", help="The name of this unit of work.")
@options.wait_option
@options.priority_option
@click.option("--subject", metavar="NAME", help="Whom it is about, for `semel erase`.")
@options.actor_option
@options.url_option
@options.json_option
@log_options
def command(
    spec: str,
    name: str,
    words: tuple[str, ...],
    key: str,
    wait: float,
    priority: int | None,
    subject: str | None,
    actor: str,
    url: str | None,
    as_json: bool,
) -> None:
    """Run one command and print its result. The same key gives the same answer."""
    with nothing_accepted_yet(), app_prints_to_stderr(as_json):
        app = load_app(spec)
        action = binding_of(app).registry.require(name)
        request = Request(action, key, actor=actor, priority=priority, subject=subject)
        args = Arguments(action).from_words(options.assignments(words))

    async def call_and_print() -> int:
        with app_prints_to_stderr(as_json):
            answer = await _call(app, url, wait, request, args)
        with printing_results():
            return _print_answer(answer, url, as_json)

    exit_after(call_and_print())


def _print_answer(answer: views.Command, url: str | None, as_json: bool) -> int:
    shown = views.as_json(answer)
    if as_json:
        print_json(shown)
    elif shown["result"] is not None:
        say(as_text(shown["result"]))
    if answer.state != State.SUCCEEDED:
        for line in filter(None, (headline(answer), answer.reason, *next_steps(answer, url))):
            say(line, err=True)
        return exit_status(error_for(answer))
    if not shown["resultAvailable"]:
        say(str(error_for(answer)), err=True)
    elif answer.replayed and not as_json:
        say("Replayed: this key had been used before.", err=True)
    return 0


async def _call(
    app: App, url: str | None, wait: float, request: Request, args: Payload
) -> views.Command:
    with contextlib.suppress(NotFound):
        async with open_existing(
            binding_of(app).chosen_url(url), registry=binding_of(app).registry
        ) as engine:
            if earlier := await reading.record_by_key(engine, request.action.name, request.key):
                await hasten_checks(engine, [earlier])
    async with foreground_worker(app, url, wait) as job:

        async def call() -> None:
            await job.follow(await job.accept(request, args))

        await job.do(call())
        record = await reading.record_by_key(job.engine, request.action.name, request.key)
        if record is None:
            raise Error("interrupted; call again with the same key")
        return job.engine.view(record, replayed=record.created_at < job.began_at)
