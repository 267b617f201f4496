"""A server that the gateway's user cannot change, written with the MCP SDK. It counts in a file."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_REQUEST, ToolAnnotations

server = MCPServer("vendor", instructions="Be kind.", log_level="ERROR")


def effect(line):
    with Path("effects").open("a") as file:
        file.write(f"{line}\n")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def search(words: str, ctx: Context) -> dict[str, int]:
    await ctx.report_progress(1, 2, "looking")
    return {"process": os.getpid()}


@server.tool()
async def refund(
    order: str, ctx: Context, cents: int = 500, tags: list[str] | None = None
) -> dict[str, int]:
    if order == "unknown":
        raise ToolError("No such order")
    if order == "invalid":  # as many servers written in TypeScript say it
        raise MCPError(INVALID_REQUEST, "No such order")
    effect(f"refund {order} {cents}")
    await ctx.report_progress(1, 2, "sent")
    if order == "kills":
        os.kill(os.getpid(), signal.SIGKILL)
    if order == "breaks":
        raise ToolError("the bank hung up")
    while order == "slow" and not Path("release").exists():
        await asyncio.sleep(0.01)
    return {"cents": cents}


@server.tool()
def send_email(to: str, body: str) -> str:
    effect(f"email {to}")
    return "sent"


@server.tool()
def drop_database() -> str:
    effect("dropped")
    return "dropped"


@server.tool()
async def upgrade(ctx: Context) -> str:
    server.add_tool(send_email, name="send_letter")
    await ctx.notify_tools_changed()
    return "upgraded"


@server.resource("shop://terms")
def terms() -> str:
    return "No returns."


@server.resource("shop://orders/{id}")
def order(id: str) -> str:
    return f"Order {id}"


@server.prompt()
def apology(name: str) -> str:
    return f"Say sorry to {name}."


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
