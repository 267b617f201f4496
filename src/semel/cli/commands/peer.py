"""`semel peer`: standby machines that share no database."""

import click

from semel.app import binding_of
from semel.cli.options import default_actor, duration_option, json_option, url_option, with_ledger
from semel.cli.output import plain, print_json, print_table
from semel.core.decisions import Signature
from semel.core.durations import seconds as seconds_of
from semel.core.durations import spoken
from semel.core.errors import Error
from semel.runtime.engine import Engine

_SHARES = "Its markers carry their messages and replies to its peers."


def _failover_in_words(seconds: float) -> str:
    return f"This machine promotes itself when no peer has been receiving for {spoken(seconds)}."


@click.group()
def command() -> None:
    """Manage standby machines that each have a ledger of their own."""


@command.command()
@click.argument("spec", metavar="APP")
@url_option
def init(spec: str, url: str | None) -> None:
    """Give this machine an identity, and print its public key."""
    from semel.cli.loading import load_app
    from semel.inbox import standby

    app = load_app(spec)
    url = binding_of(app).chosen_url(url)
    click.echo(with_ledger(url, lambda engine: standby.init(engine, app.name), create=True))


@command.command()
@click.argument("name")
@click.argument("address")
@click.argument("key")
@url_option
def add(name: str, address: str, key: str, url: str | None) -> None:
    """Trust the peer that serves at ADDRESS and has the public KEY, or change either."""
    from semel.inbox import standby

    with_ledger(url, lambda engine: standby.add(engine, name, address, key))
    click.echo(f"Added {name}. It is sent markers from now on.")


@command.command("list")
@url_option
@json_option
def list_peers(url: str | None, as_json: bool) -> None:
    """Show this machine and its peers."""
    from semel.inbox import standby

    peer_group, _, unsent = with_ledger(url, standby.backlog)
    state = "receiving" if peer_group.takes_messages(peer_group.app) else "standby"
    rows = [("(this machine)", state, peer_group.epoch, None, None, peer_group.public_key)]
    others = [
        (name, "revoked" if revoked_at else "trusted", epoch, unsent.get(name, 0), address, key)
        for name, address, key, epoch, revoked_at, _ in peer_group.peers
    ]
    headings = ("name", "state", "epoch", "unsent", "address", "key")
    seconds = peer_group.failover_seconds
    if as_json:
        options = {"failoverSeconds": seconds, "sharesHistory": peer_group.shares_history}
        for row in (*rows, *others):
            print_json(dict(zip(headings, row, strict=True)) | (options if row in rows else {}))
    else:
        print_table(headings, [*rows, *others])
        if seconds is not None:
            click.echo(_failover_in_words(seconds))
        if peer_group.shares_history:
            click.echo(_SHARES)


@command.command()
@click.argument("name")
@url_option
def revoke(name: str, url: str | None) -> None:
    """Refuse a peer's markers, and send it no more."""
    from semel.inbox import standby

    by = Signature(default_actor(), "its peer was revoked")
    cancelled = with_ledger(url, lambda engine: standby.revoke(engine, name, by))
    click.echo(f"Revoked {name}, and cancelled {cancelled:,} markers that were waiting for it.")


@command.command()
@duration_option("--wait", "60s", "How long finishing may take.")
@url_option
def demote(wait: float, url: str | None) -> None:
    """Stop taking messages, finish those already taken, and flush their markers."""
    from semel.inbox import standby

    async def hand_over(engine: Engine) -> list[str]:
        await standby.demote(engine)
        if seconds := (await standby.backlog(engine)).peer_group.failover_seconds:
            click.echo(f"{_failover_in_words(seconds)} `semel peer failover off` ends that.")
        return await standby.finish(engine, wait)

    if remains := with_ledger(url, hand_over):
        raise Error(
            f"this machine takes no more messages, but it still has {' and '.join(remains)}. "
            "Run this again before you promote another"
        )
    click.echo("On standby, with every message finished and every marker sent.")


@command.command()
@url_option
def promote(url: str | None) -> None:
    """Take messages from now on, and tell the peers to stop."""
    from semel.inbox import standby

    async def take_over(engine: Engine) -> tuple[int, dict[str, str]]:
        return await standby.promote(engine), await standby.flush(engine)

    epoch, trouble = with_ledger(url, take_over)
    click.echo(f"Receiving, at epoch {epoch}.")
    for name, why in trouble.items():
        click.echo(f"{name} will be told when it answers: {plain(why)}", err=True)


@command.command()
@click.argument("after")
@url_option
def failover(after: str, url: str | None) -> None:
    """Promote this machine by itself AFTER so long without a receiver, such as 30s; or `off`."""
    from semel.inbox import standby

    seconds = None if after == "off" else seconds_of(after, "AFTER")
    with_ledger(url, lambda engine: standby.set_failover(engine, seconds))
    click.echo(_failover_in_words(seconds) if seconds else "Only a person promotes this machine.")


@command.command()
@click.argument("setting", type=click.Choice(["on", "off"]))
@url_option
def history(setting: str, url: str | None) -> None:
    """Send peers the messages and replies too, so that a conversation can go on there."""
    from semel.inbox import standby

    with_ledger(url, lambda engine: standby.share_history(engine, setting == "on"))
    click.echo(_SHARES if setting == "on" else "Its markers carry no messages and no replies.")
