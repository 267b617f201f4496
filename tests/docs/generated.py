"""The parts of the manual that come from the code. Run this module to bring them up to date."""

import importlib
import os
import re
import textwrap
from collections import Counter

import click

from semel.cli import main
from tests.docs import diagram
from tests.docs.pages import PAGES, page_named

PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
PACKAGES = {
    "semel": "python.md",
    "semel.agents": "agents.md",
    "semel.connectors": "connectors.md",
    "semel.inbox": "inbox.md",
    "semel.link": "link.md",
    "semel.observe": "observability.md",
    "semel.testing": "testing.md",
    "semel.web": "middleware.md",
    "semel_uo": "uo.md",
}
SHARED = ("--actor", "--app", "--json", "--log-format", "--log-level", "--note", "--url")


def wrapped(item):
    """An item of a list, within the manual's width."""
    indent = " " * (item.find("- ") + 2)
    return textwrap.fill(item, 100, subsequent_indent=indent, break_on_hyphens=False)


def names():
    lines = []
    for package, page in PACKAGES.items():
        listed = ", ".join(f"`{name}`" for name in importlib.import_module(package).__all__)
        link = os.path.relpath(page_named(page), page_named("python.md").parent)
        lines.append(wrapped(f"- [`{package}`]({link}): {listed}"))
    return "\n".join(lines)


def every_command(command=main, words=("semel",)):
    if not isinstance(command, click.Group):
        yield words, command
        return
    ctx = click.Context(command)
    for name in command.list_commands(ctx):
        yield from every_command(command.get_command(ctx, name), (*words, name))


def options_of(command):
    ctx = click.Context(command)
    records = filter(None, (parameter.get_help_record(ctx) for parameter in command.params))
    return [(flag, " ".join(text.split())) for flag, text in records if flag.startswith("-")]


def commands():
    uses = Counter(option for _, command in every_command() for option in options_of(command))
    shared = [max((o for o in uses if o[0].split()[0] == flag), key=uses.get) for flag in SHARED]
    lines = []
    for words, command in every_command():
        _, *arguments = command.collect_usage_pieces(click.Context(command))
        summary = " ".join(command.help.partition("\n\n")[0].split())
        lines.append(f"- **`{' '.join([*words, *arguments])}`** {summary}")
        options = options_of(command)
        lines += [
            f"  - `{flag}` {text}".rstrip() for flag, text in options if (flag, text) not in shared
        ]
        if common := [flag.split()[0] for flag, text in options if (flag, text) in shared]:
            lines.append(f"  - {', '.join(f'`{flag}`' for flag in common)}")
    lines += ["", "## Shared options", ""]
    return "\n".join(map(wrapped, [*lines, *(f"- `{flag}` {text}" for flag, text in shared)]))


MAKERS = {"rule": diagram.table, "states": diagram.diagram, "names": names, "commands": commands}


def up_to_date(text):
    return PART.sub(lambda part: f"{part[1]}\n{MAKERS[part[2]]()}\n\n{part[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        if (text := up_to_date(page.read_text())) != page.read_text():
            page.write_text(text)
