"""A burst of signed Slack events at `semel serve`, which handles them while it acknowledges."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import aiohttp
from slack_sdk.signature import SignatureVerifier

import semel
from bench import report
from bench.load import CALLERS
from semel.inbox import Message, Slack
from tests.support.servers import free_port, wait_until_listening

_SECRET = "a secret for the benchmark"
_SLACKS_PATIENCE_MS = 3_000
_CHANNELS = 100

app = semel.App("bench")


@app.action
async def reply(ctx: semel.Context, text: str) -> None:
    pass


@app.inbox("slack", source=Slack(_SECRET))
async def slack(ctx: semel.Context, message: Message) -> None:
    await reply.once(ctx.child_key("reply")).run(message.json()["event"]["text"])


def _request(number: int) -> tuple[bytes, dict[str, str]]:
    event = {"type": "message", "channel": f"C{number % _CHANNELS}", "text": "x" * 800}
    body = json.dumps({"type": "event_callback", "event_id": f"Ev{number}", "event": event})
    now = str(int(time.time()))
    signature = SignatureVerifier(_SECRET).generate_signature(timestamp=now, body=body)
    return body.encode(), {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": str(signature)}


async def _burst(url: str, count: int, *, repeats: bool) -> dict[str, float]:
    requests, times = iter([_request(number) for number in range(count)]), []

    async def send(session: aiohttp.ClientSession) -> None:
        for body, headers in requests:
            sent_at = time.perf_counter()
            async with session.post(url, data=body, headers=headers) as response:
                if (answer := await response.json()) != {"replayed": repeats}:
                    raise AssertionError(f"a webhook was answered {answer}")
            times.append((time.perf_counter() - sent_at) * 1000)

    async with aiohttp.ClientSession() as session:
        began = time.perf_counter()
        await asyncio.gather(*(send(session) for _ in range(CALLERS)))
        rate = count / (time.perf_counter() - began)
    cuts = statistics.quantiles(times, n=100)
    return {"rate": rate, "p50": cuts[49], "p99": cuts[98], "max": max(times)}


async def _measure(url: str, ledger: str, count: int) -> dict[str, dict[str, float]]:
    began = time.perf_counter()
    first = await _burst(url, count, repeats=False)
    async with app.open(url=ledger, work=False):
        await app.drain()
        first["handled"] = time.perf_counter() - began
        if (replies := len(await app.list(action=reply, state="succeeded", limit=count))) != count:
            raise AssertionError(f"{count:,} messages got {replies:,} replies")
    again = await _burst(url, count // 5, repeats=True)
    return {"new messages": first, "a fifth of them again": again}


def run(quick: bool) -> None:
    count, port = 500 if quick else 10_000, free_port()
    print(
        f"{count:,} events of about 900 bytes in {_CHANNELS} channels, over {CALLERS} connections."
    )
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        ledger = f"sqlite:///{folder}/ledger.db"
        command = [sys.executable, "-m", "semel", "serve", f"{__name__}:app", "--port", str(port)]
        environment = {**os.environ, "SEMEL_URL": ledger}
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as server:
            try:
                wait_until_listening(port, server)
                url = f"http://127.0.0.1:{port}/inbox/slack"
                results = asyncio.run(_measure(url, ledger, count))
            finally:
                server.terminate()
    columns = {"rate": "acknowledged/s", "p50": "p50, ms", "p99": "p99, ms", "max": "slowest, ms"}
    report.figures({**columns, "handled": "all answered after, s"}, results)
    share = results["new messages"]["p99"] / _SLACKS_PATIENCE_MS
    report.targets(report.Target("p99 / Slack's three seconds", share, at_most=0.1))
