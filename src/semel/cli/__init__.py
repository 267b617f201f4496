"""The command line."""

import importlib
import io
import pkgutil
import sys
from typing import Any

import click

from semel.cli import commands
from semel.cli.output import plain
from semel.core import answers, errors
from semel.core.spelling import suggestion
from semel.version import VERSION

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_UNFINISHED = 3
GROUPS = {
    "Run commands": "call run signal",
    "Run a service": "worker serve mcp gateway",
    "Look and decide": "list show resolve retry approve cancel undo dismiss",
    "Settle doubts from a statement": "settle findings",
    "Control the flow": "pause resume limits budgets schedule",
    "Watch over a ledger": "doctor workers drain alerts audit replay",
    "Look after its data": "export import restored prune encrypt erase",
    "Steer plans": "plan resources reconcile manifest",
    "Connect others": "token peer link",
}


def exit_status(error: errors.Error) -> int:
    if isinstance(error, errors.InvalidInput | errors.KeyConflict | errors.Stale):
        return EXIT_BAD_INPUT
    return EXIT_FAILED if isinstance(error, answers.Failed | answers.Cancelled) else EXIT_UNFINISHED


def complain(error: errors.Error) -> int:
    """Print the error, and return its exit status."""
    click.echo(f"Error: {plain(str(error), lines=True)}", err=True)
    return exit_status(error)


class _Commands(click.Group):
    def _modules(self) -> dict[str, str]:
        # A trailing underscore keeps a module's name clear of Python's own, as in `import_`.
        return {m.name.rstrip("_"): m.name for m in pkgutil.iter_modules(commands.__path__)}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        modules = self._modules()
        if cmd_name not in modules:
            if hint := suggestion(cmd_name, modules):
                ctx.fail(f"No such command {cmd_name!r}{hint}")
            return None
        module = importlib.import_module(f"{commands.__name__}.{modules[cmd_name]}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._modules()))
        for job, names in GROUPS.items():
            found = {name: self.get_command(ctx, name) for name in names.split()}
            with formatter.section(job):
                formatter.write_dl(  # which wraps a first sentence that is too long for a line
                    [(n.ljust(width), c.get_short_help_str(200)) for n, c in found.items() if c]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except errors.Error as error:
            ctx.exit(complain(error))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="semel")
def main() -> None:
    """Run side effects at most once, and settle the ones that are in doubt."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal's encoding may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")
