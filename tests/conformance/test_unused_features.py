"""A plain command is written in the same way, whatever the rest of its app uses."""

import sqlite3

import pytest

import semel
from semel.inbox import GitHub


@pytest.fixture
def statements(monkeypatch):
    """All that SQLite is sent, with the values filled in."""
    sent, connect = [], sqlite3.connect

    def connect_and_listen(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(sent.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_and_listen)
    return sent


async def test_a_plain_command_is_two_statements_beside_every_other_feature(sqlite_url, statements):
    app = semel.App("shop", url=sqlite_url)
    app.budget("cents", cap=100)
    limits, approval = [app.limit("each", rate="5/s", per="cents")], semel.Approval()

    @app.action
    async def plain(ctx) -> None: ...

    @app.action(limits=limits, cost=lambda cents: {"cents": cents}, approval=approval)
    async def other(ctx, cents: int) -> None: ...

    @other.undo
    async def take_back(ctx, command): ...

    @other.on("succeeded")
    async def tell(ctx, command): ...

    @app.workflow(undo=True)
    async def wait(ctx) -> None:
        await ctx.receive("never")

    @app.inbox("pushes", source=GitHub("secret"))
    async def pushes(ctx, message): ...

    app.schedule(other, "0 9 1 1 *", args={"cents": 1})
    async with app:
        await other.once("held").submit(1)
        await wait.once("parked").submit()
        await app.pause(other)
        await app.drain()
        for number in range(10):
            await plain.once(f"plain-{number}").run()
        sent = list(statements)
        ids = [command.id for command in await app.list(action=plain)]
    # The least is taken, since a heartbeat may read a command that happens to be running.
    assert min(sum(id in statement for statement in sent) for id in ids) == 2
