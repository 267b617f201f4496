"""`semel resolve`"""

from typing import Any

import click

from semel.cli.deciding import decide, decision_options
from semel.cli.options import parsed_json
from semel.core.errors import InvalidInput
from semel.core.signals import DidNotHappen, Happened, Verdict
from semel.operations.decisions import Resolve


@click.command("resolve")
@click.option("--happened", is_flag=True, help="The effect is at the target.")
@click.option("--did-not-happen", is_flag=True, help="It is not, and cannot still arrive.")
@click.option("--retry", is_flag=True, help="With --did-not-happen: also let it try again.")
@click.option("--result", metavar="TEXT", help="The result that callers get, as text.")
@click.option("--result-json", metavar="JSON", help="The same, for a result of any other type.")
@decision_options
def command(
    happened: bool,
    did_not_happen: bool,
    retry: bool,
    result: Any,
    result_json: str | None,
    **common: Any,
) -> None:
    """Say what became of a command in doubt."""
    if happened == did_not_happen:
        raise InvalidInput("give one of --happened and --did-not-happen")
    if (result is not None) + (result_json is not None) > happened:
        raise InvalidInput("give --result or --result-json, and only with --happened")
    if result_json is not None:
        result = parsed_json(result_json, "--result-json")
    verdict: Verdict = Happened(result) if happened else DidNotHappen()
    decide(Resolve(verdict, retry), **common)
