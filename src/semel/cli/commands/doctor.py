"""`semel doctor`"""

import asyncio

import click

from semel.app import binding_of
from semel.cli import EXIT_FAILED
from semel.cli.loading import load_app
from semel.cli.options import duration_option, existing_ledger, json_option, url_option
from semel.cli.output import plain, print_json, print_table
from semel.core.errors import Error
from semel.operations.doctor import Diagnosis, Finding, examine, unreachable
from semel.operations.ping import round_trips
from semel.runtime.registry import Registry

_VERDICTS = {"ok": "kept", "warning": "at risk", "unverified": "unverified", "failed": "not kept"}


@click.command()
@click.argument("spec", metavar="[APP]", required=False)
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@duration_option(
    "--ping", "10s", "How long to wait for a worker to answer semel.ping; 0 sends none."
)
@duration_option("--old-doubt", "1h", "The age from which a doubt is reported.")
@url_option
@json_option
def command(
    spec: str | None, strict: bool, ping: float, old_doubt: float, url: str | None, as_json: bool
) -> None:
    """Say which promises this deployment keeps, and what is missing.

    Exits with 1 if anything has failed or could not be verified.
    """
    app = load_app(spec) if spec else None
    url = binding_of(app).chosen_url(url) if app else url
    report = asyncio.run(_consult(url, binding_of(app).registry if app else None, ping, old_doubt))
    if as_json:
        print_json(report.as_json())
    else:
        _show(report)
    if not report.healthy or (strict and any(f.status != "ok" for f in report.findings)):
        raise click.exceptions.Exit(EXIT_FAILED)


async def _consult(
    url: str | None, code: Registry | None, ping_seconds: float, old_doubt_seconds: float
) -> Diagnosis:
    findings: list[Finding] = []
    try:
        # Opening the app would declare its hooks to the ledger, and it may not be deployed yet.
        async with existing_ledger(url) as engine:
            report = await examine(engine, code=code, old_doubt_seconds=old_doubt_seconds)
            findings += report.findings
            if ping_seconds and report.ready:
                app = code.name if code else None
                findings += await round_trips(engine, app, ping_seconds)
    except Error as error:
        findings.append(unreachable("ping" if findings else "schema", error))
    return Diagnosis(findings)


def _show(report: Diagnosis) -> None:
    for finding in report.findings:
        click.echo(f"{finding.status:<11}{finding.topic:<11}{plain(finding.text)}")
        if finding.remedy:
            click.echo(f"{'':<22}{finding.remedy}")
    click.echo()
    print_table(("PROMISE", "HERE"), [(p, _VERDICTS[s]) for p, s in report.promises.items()])
