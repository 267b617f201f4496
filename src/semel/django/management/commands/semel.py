"""`manage.py semel`: the whole command line, with the project's settings and ledger."""

from __future__ import annotations

import argparse
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.db import connections

from semel.cli import main


class Command(BaseCommand):
    help = "Runs a semel command, such as `worker shop.effects` or `list`."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, metavar="COMMAND ...")

    def print_help(self, prog_name: str, subcommand: str) -> None:
        self.handle("--help")

    def run_from_argv(self, argv: list[str]) -> None:
        """Django has taken its own options from these by now, and would refuse ours."""
        words = _DJANGOS_OPTIONS.parse_known_args(argv[2:])[1]
        try:
            self.handle(*words)
        finally:
            connections.close_all()

    def handle(self, *args: str, **options: Any) -> None:
        try:
            main(list(args), prog_name="manage.py semel")
        except SystemExit as leaving:  # `call_command` must return when all went well
            if leaving.code:
                raise


_DJANGOS_OPTIONS = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
_DJANGOS_OPTIONS.add_argument("--settings")
_DJANGOS_OPTIONS.add_argument("--pythonpath")
