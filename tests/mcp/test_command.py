"""`semel mcp` as a real process."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mcp
import pytest
from click.testing import CliRunner

from semel.cli import main
from tests.mcp.support import agent_at, call, status
from tests.support.declared import action_named
from tests.support.waiting import PATIENCE_SECONDS, eventually

APP = str(Path(__file__).with_name("bank.py"))


def words(bank, *more):
    return ["-m", "semel", "mcp", APP, "--all", "--url", bank.url, "--wait", "60", *more]


def over_stdio(bank):
    return mcp.Client(
        mcp.StdioServerParameters(command=sys.executable, args=words(bank), cwd=bank.folder)
    )


@contextlib.contextmanager
def process(bank, *more, **options):
    with (
        (bank.folder / "log").open("w") as log,
        subprocess.Popen(
            [sys.executable, *words(bank, *more)], cwd=bank.folder, stderr=log, **options
        ) as running,
    ):
        try:
            yield running
        finally:
            running.kill()


def logged(bank, pattern):
    return eventually(lambda: re.search(pattern, (bank.folder / "log").read_text()))


@contextlib.contextmanager
def by_hand(bank, key, *more):
    """A slow call from a client whose pipes and signals the test controls."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    slow = {"name": "payout", "arguments": {"key": key, "account": "slow"}}
    with process(bank, *more, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for message in (
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": slow},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        yield server


async def test_stdio_carries_on_after_a_kill_and_runs_nobody_elses_work(bank):
    actions = {name: action_named(bank.app, name) for name in bank.app._registry.actions}
    async with bank.app:
        await actions["leave"].once("parked").submit()
        await bank.app.drain()
    async with bank.app.open(work=False):
        await actions["payout"].once("somebody else's").submit("A-7")
        await bank.app.approve((await bank.app.list(state="held"))[0].id)
    with by_hand(bank, "killed") as server:
        await bank.has_begun("killed")
        server.kill()
    async with over_stdio(bank) as agent:
        again = await call(agent, "payout", key="killed", account="slow")
        assert (again["state"], again["replayed"]) == ("in_doubt", True)
        assert (await status(agent, "leave", "parked", wait=True))["state"] == "succeeded"
        calling = asyncio.create_task(call(agent, "payout", key="dropped", account="slow"))
        await bank.has_begun("dropped")
        calling.cancel()
        assert (await status(agent, "payout", "dropped"))["state"] == "running"
        bank.release("dropped")
        assert (await call(agent, "payout", key="dropped", account="slow"))["result"] == "slow:100"
    assert set(bank.effects.values()) == {1}
    assert "somebody else's" not in bank.effects


async def test_an_effect_finishes_when_the_client_closes_its_pipes_and_then_signals(bank):
    with by_hand(bank, "k") as server:
        await bank.has_begun("k")
        assert json.loads(server.stdout.readline())["id"] == 1  # and not what the app printed
        server.stdin.close()
        server.stdout.close()
        await logged(bank, "Stopping")
        server.terminate()
        bank.release("k")
        assert server.wait(PATIENCE_SECONDS) == 0
    async with bank.app.open(work=False):
        command = await bank.app.get("payout", "k")
    assert (command.state, command.actor, bank.effects) == ("succeeded", "mcp", {"k": 1})
    assert "Traceback" not in (bank.folder / "log").read_text()


async def test_a_signal_ends_stdio_though_its_client_stays_and_the_call_is_answered(bank):
    with by_hand(bank, "k", "--grace", "0.2") as server:
        await bank.has_begun("k")
        server.terminate()
        assert server.wait(PATIENCE_SECONDS) == 0
        answer = json.loads(server.stdout.readlines()[-1])["result"]
    assert not answer["isError"]
    assert answer["structuredContent"]["state"] in ("in_doubt", "running")


async def test_http_answers_a_call_under_way_before_it_exits(bank):
    settings = {**os.environ, "SEMEL_TOKEN": "a-token-from-the-environment"}
    with process(bank, "--http", "--port", "0", env=settings) as server:
        address = (await logged(bank, r"http://\S+/mcp"))[0]
        async with agent_at(address, settings["SEMEL_TOKEN"]) as agent:
            await agent.list_tools()
            calling = asyncio.create_task(call(agent, "payout", key="k", account="slow"))
            await bank.has_begun("k")
            server.terminate()
            await logged(bank, "Stopping")
            bank.release("k")
            assert (await calling)["result"] == "slow:100"
        assert server.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["--http"], "--action NAME or --all; bank has: payout, close"),
        (["--http", "--all", "--action", "close"], "either"),
        (["--http", "--action", "payuot"], "did you mean 'payout'"),
        (["--http", "--action", "semel.ping"], "semel's own"),
        (["--http", "--all", "--actor", "me"], "--actor is for stdio"),
        (["--all", "--port", "1"], "--port is for --http"),
    ],
)
def test_a_faulty_choice_is_refused_before_anything_opens(given, said, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    result = CliRunner().invoke(main, ["mcp", "tests.mcp.bank", *given])
    assert (result.exit_code, said in result.output) == (2, True), result.output
