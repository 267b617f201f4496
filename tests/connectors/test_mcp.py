"""Against the official SDK's server."""

import asyncio
import contextlib
import json
import socket
import sys

import pytest
import uvicorn
from mcp import MCPError, StdioServerParameters
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

import semel
from semel.connectors import Mcp
from tests.connectors.support import hurry, postponed
from tests.support.waiting import eventually


class QuietServer(uvicorn.Server):
    def capture_signals(self):
        return contextlib.nullcontext()


class Bank:
    """`gate` is how a gateway in front of the server answers a call, if it does."""

    def __init__(self):
        self.paid, self.calls, self.gate, self.headers = [], 0, None, None
        tools = MCPServer("bank", log_level="CRITICAL")

        @tools.tool()
        async def pay(cents: int, ctx: Context, then: str = "answer") -> str:
            self.paid.append((cents, (ctx.request_context.meta or {}).get("semel/token")))
            if then == "fail":
                raise ToolError("the printer is on fire")
            if then == "protest":
                raise MCPError(-32602, "on second thoughts")
            if then == "stall":
                await asyncio.Future()
            return "x" * 2_000_000 if then == "ramble" else "receipt"

        self.inner = tools.streamable_http_app()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.inner(scope, receive, send)
        self.headers = dict(scope["headers"])
        if self.headers.get(b"mcp-method") == b"tools/call":
            self.calls += 1
            if self.gate:
                headers = [(b"retry-after", b"90"), (b"location", b"/mcp")]
                await send({"type": "http.response.start", "status": self.gate, "headers": headers})
                return await send({"type": "http.response.body"})
        return await self.inner(scope, receive, send)


@pytest.fixture
async def bank():
    bank = Bank()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        bank.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = QuietServer(uvicorn.Config(bank, log_config=None, timeout_graceful_shutdown=5))
        serving = asyncio.create_task(server.serve([listener]))
        await eventually(lambda: server.started)
        yield bank
        server.should_exit = True
        await serving


def forwarding(server, tool="pay", *, seconds=None, connector=None, **arguments):
    async def handler(ctx):
        async with Mcp(server, **(connector or {})) as mcp:
            ctx = hurry(ctx, seconds) if seconds else ctx
            return (await mcp.call_tool(ctx, tool, {"cents": 5, **arguments})).structured_content

    return handler


async def test_a_call_is_forwarded_once_with_the_token(run, bank):
    command = await run(forwarding(bank.url, connector={"headers": {"X-Team": "a"}}))
    assert command.result == {"result": "receipt"}
    assert (bank.paid, bank.calls, bank.headers[b"x-team"]) == ([(5, command.token)], 1, b"a")


@pytest.mark.parametrize(
    ("then", "said", "seconds"),
    [("fail", "printer is on fire", None), ("protest", "second", None), ("stall", "timeout", 3)],
)
async def test_trouble_in_the_tool_is_unknown(run, bank, then, said, seconds):
    command = await run(forwarding(bank.url, then=then, seconds=seconds), retry_on=Exception)
    assert (command.state, len(bank.paid)) == ("in_doubt", 1)
    assert said in command.reason


async def test_a_key_in_the_query_is_masked_when_the_server_quotes_it(run, bank):
    command = await run(forwarding(f"{bank.url}?team=a&api_key=printer", then="fail"))
    assert "the ********** is on fire" in command.reason


async def test_an_answer_over_the_limit_is_unknown(run, bank, monkeypatch):
    monkeypatch.setattr("semel.connectors.mcp.RESPONSE_BYTES", 100_000)
    command = await run(forwarding(bank.url, then="ramble"))
    assert (command.state, len(bank.paid)) == ("in_doubt", 1)


async def test_the_sorting_can_be_overridden(run, bank):
    def sort(result):
        raise semel.Refused(result.content[0].text)

    command = await run(forwarding(bank.url, then="fail", connector={"sort": sort}))
    assert command.state == "failed"


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ({"tool": "pya"}, "no such tool"),
        ({"cents": "five"}, "arguments.cents"),
        ({"cents": {5}}, "not JSON"),
    ],
)
async def test_a_call_that_does_not_fit_is_refused_unsent(run, bank, call, said):
    command = await run(forwarding(bank.url, **call))
    assert (command.state, len(command.attempts), bank.calls) == ("failed", 1, 0)
    assert said in command.reason


@pytest.mark.parametrize(("gate", "state"), [(403, "failed"), (502, "in_doubt"), (307, "in_doubt")])
async def test_a_gateways_answer_to_the_call(run, bank, gate, state):
    bank.gate = gate
    assert ((await run(forwarding(bank.url))).state, bank.calls) == (state, 1)


async def test_a_gateways_retry_after_is_honoured(sqlite_url, bank):
    bank.gate = 429
    assert (await postponed(sqlite_url, forwarding(bank.url)))[1] == 90


async def test_no_server_is_nothing(run, closed_port):
    command = await run(forwarding(f"http://127.0.0.1:{closed_port}/mcp"), max_attempts=2)
    assert (command.state, len(command.attempts)) == ("failed", 2)


async def test_a_wrong_path_is_refused(run, bank):
    command = await run(forwarding(f"{bank.url}-not"))
    assert (command.state, command.code) == ("failed", "404")


async def test_a_process_that_dies_in_the_tool_is_unknown(run, tmp_path):
    effects = tmp_path / "effects"
    program = f"""
import os
from mcp.server import MCPServer
tools = MCPServer("bank")
@tools.tool()
def pay(cents: int):
    with open({json.dumps(str(effects))}, "a") as file:
        file.write(str(cents))
    os._exit(1)
tools.run()
"""
    server = StdioServerParameters(command=sys.executable, args=["-c", program])
    command = await run(forwarding(server))
    assert (command.state, effects.read_text()) == ("in_doubt", "5")
