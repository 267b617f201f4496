"""`semel link`"""

from __future__ import annotations

import asyncio
import logging
import os
import re
from collections import Counter
from contextlib import AbstractAsyncContextManager

import click

from semel import extras
from semel.cli import EXIT_FAILED, options
from semel.cli.output import say
from semel.cli.stopping import interrupts
from semel.core.errors import InvalidInput
from semel.link import protocol
from semel.web.listening import address_of, host_and_port, listen

_LOOPBACK = "127.0.0.1"
_bridge_port_option = options.port_option(
    "--bridge-port", protocol.BRIDGE_PORT, "The loopback port that the bridge dials."
)


@click.group("link")
def command() -> None:
    """Command a live process, such as a game server, through its bridge."""


@command.command("serve")
@click.option("--host", default=_LOOPBACK, show_default=True, help="The address for HTTP.")
@options.port_option("--port", protocol.HTTP_PORT, "The port for HTTP.")
@_bridge_port_option
@options.duration_option("--timeout", "10s", "How long to wait for a command's reply.")
def serve(host: str, port: int, bridge_port: int, timeout: float) -> None:
    """Run the sidecar, behind the token in $SEMEL_LINK_TOKEN, until SIGTERM or SIGINT."""
    extras.require("semel link serve", "http", "aiohttp")
    from semel.link.sidecar import Sidecar

    token = os.environ.get(protocol.TOKEN_VARIABLE, "").strip()
    if not re.fullmatch("[!-~]{16,}", token):
        raise InvalidInput(
            f"set ${protocol.TOKEN_VARIABLE} to a secret of 16 or more ASCII characters, no spaces"
        )
    _require_time(timeout)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("semel.link").setLevel(logging.INFO)
    with listen(host, port) as http, listen(_LOOPBACK, bridge_port) as bridges:
        bridge = host_and_port(bridges)
        banner = f"Serving the link at {address_of(http)}, for a bridge at {bridge}."
        asyncio.run(_until_stopped(Sidecar(token, timeout).serving(http, bridges), banner))


async def _until_stopped(serving: AbstractAsyncContextManager[None], banner: str) -> None:
    with interrupts() as signals:
        async with serving:
            say(banner, err=True)
            await signals.stop.wait()


@command.command("conform")
@_bridge_port_option
@options.duration_option("--timeout", "30s", "How long to wait for each dial and each reply.")
def conform(bridge_port: int, timeout: float) -> None:
    """Stand in for the sidecar, and test the bridge that dials. Exits 1 if it breaks a rule."""
    from semel.link.conformance import examine

    _require_time(timeout)
    verdicts: Counter[str] = Counter()
    with listen(_LOOPBACK, bridge_port) as listener:
        say(f"Waiting for a bridge at {host_and_port(listener)}.", err=True)
        for rule, verdict, detail in examine(listener, timeout):
            verdicts[verdict] += 1
            say(f"{verdict:8}{rule}{f': {detail}' if detail else ''}")
    say(", ".join(f"{verdicts[name]} {name}" for name in ("passed", "failed", "skipped")) + ".")
    if verdicts["failed"]:
        raise SystemExit(EXIT_FAILED)


def _require_time(timeout: float) -> None:
    if not 0 < timeout <= protocol.KEY_SECONDS:
        raise InvalidInput("--timeout must be more than 0, and at most 1h")
