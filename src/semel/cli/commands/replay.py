"""`semel replay`"""

import asyncio
from collections import Counter

import click

from semel.app import App, binding_of
from semel.cli import EXIT_FAILED, options
from semel.cli.exiting import app_prints_to_stderr
from semel.cli.loading import load_app
from semel.cli.output import counted, print_json, say
from semel.operations.replaying import Replayed, replay

_FAULTS = {"diverges": "would diverge", "conflicts": "would conflict", "fails": "would fail"}
_WORDS = {**_FAULTS, "unsure": "could not be followed to the end"}


@click.command("replay")
@click.argument("spec", metavar="APP")
@click.option("--lifespan", is_flag=True, help="Enter the app's lifespan and `around` functions.")
@options.url_option
@options.json_option
def command(spec: str, lifespan: bool, url: str | None, as_json: bool) -> None:
    """Try this code on every unfinished workflow, and start nothing.

    Exits with 1 if any would diverge, conflict or fail.
    """
    with app_prints_to_stderr(True):
        total, listed = asyncio.run(_replay_all(load_app(spec), url, lifespan))
    for record, workflow, (kind, text) in listed:
        if as_json:
            named = {"id": record.id, "action": workflow, "key": record.key}
            print_json({**named, "verdict": kind, "reason": text})
        else:
            say(f"{workflow} {record.key!r} ({record.id}) {_WORDS[kind]}. {text}")
    kinds: Counter[str] = Counter(replayed.verdict.kind for replayed in listed)
    found = ", ".join(f"{kinds[kind]:,} {words}" for kind, words in _WORDS.items() if kind in kinds)
    say(f"Replayed {counted(total, 'workflow')}: {found or 'the code fits'}.", err=as_json)
    if kinds.keys() & _FAULTS.keys():
        raise click.exceptions.Exit(EXIT_FAILED)


async def _replay_all(app: App, url: str | None, lifespan: bool) -> tuple[int, list[Replayed]]:
    total, listed = 0, []
    async for replayed in replay(binding_of(app), url, lifespan=lifespan):
        total += 1
        if replayed.verdict.kind != "fits":
            replayed.record.args = None  # many may be listed, and each may hold a megabyte
            listed.append(replayed)
    return total, listed
