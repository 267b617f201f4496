"""What the gateway adds to a call of an MCP tool, beside a direct call of the same server."""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import mcp

from bench import report

_SERVER = """\
from mcp.server import MCPServer

server = MCPServer("vendor", log_level="ERROR")

@server.tool()
async def refund(order: int) -> str:
    return "refunded"

@server.tool()
async def search(order: int) -> str:
    return "found"

server.run()
"""
_FILE = "servers: {{shop: {{command: ['{python}', vendor.py]}}}}\ntools: {{search: read}}\n"


async def _measure(folder: Path, rounds: int) -> dict[str, list[float]]:
    (folder / "vendor.py").write_text(_SERVER)
    (folder / "gateway.yaml").write_text(_FILE.format(python=sys.executable))

    def client(*args: str) -> mcp.Client:
        return mcp.Client(
            mcp.StdioServerParameters(command=sys.executable, args=[*args], cwd=folder)
        )

    numbers = itertools.count()
    async with (
        client("vendor.py") as direct,
        client("-m", "semel", "gateway", "gateway.yaml") as ours,
    ):
        ways = {
            "direct": (direct, "refund"),
            "a read, through the gateway": (ours, "search"),
            "a guarded call, through the gateway": (ours, "refund"),
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for _, (name, (through, tool)) in itertools.product(range(rounds), ways.items()):
            for _ in range(50):
                began, meta = time.perf_counter(), {"semel/conversation": "bench"}
                result = await through.call_tool(tool, {"order": next(numbers)}, meta=meta)
                times[name].append(1000 * (time.perf_counter() - began))
                assert not result.is_error and "already" not in result.content[-1].text
    return times


def run(quick: bool) -> None:
    report.versions("mcp")
    with tempfile.TemporaryDirectory() as folder:
        times = asyncio.run(_measure(Path(folder), 1 if quick else 20))
    medians = {name: statistics.median(found) for name, found in times.items()}
    report.table(
        ["call", "median, ms", "99th percentile, ms", "to direct"],
        [
            [name, median, statistics.quantiles(times[name], n=100)[-1], median / medians["direct"]]
            for name, median in medians.items()
        ],
    )
    added = medians["a guarded call, through the gateway"] - medians["direct"]
    report.targets(report.Target("ms that the gateway adds to a guarded call", added, at_most=5))
