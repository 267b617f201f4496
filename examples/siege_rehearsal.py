"""Plays siege.yaml through, with a stand-in shard, the sidecar and the server as three processes.

    python examples/siege_rehearsal.py     # or scripts/siege, which installs what it needs

It prints what the stand-in's players would see, and then the run's log.
"""

import asyncio
import contextlib
import os
import re
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from siege import app

HERE = Path(__file__).parent
PATIENCE_SECONDS = 100


@contextlib.asynccontextmanager
async def python(*args: str, **settings: str) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", *args),
        env=os.environ | settings,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.communicate()


async def watch(process: asyncio.subprocess.Process, pattern: str) -> re.Match[str]:
    """Print the process's lines, up to the first that matches."""
    assert process.stdout is not None
    async for line in process.stdout:
        print(text := line.decode().rstrip(), flush=True)
        if found := re.search(pattern, text):
            return found
    raise RuntimeError("one of the three processes ended early")


def tell(shard: asyncio.subprocess.Process, *lines: str) -> None:
    assert shard.stdin is not None
    shard.stdin.write("".join(f"{line}\n" for line in lines).encode())


async def play(shard: asyncio.subprocess.Process) -> None:
    boot = (await watch(shard, r"boot (\w+)"))[1]
    # Once the server has recorded the boot it is listening, and will hear the kill live.
    while not await app.get("semel.event.uo.server.hello", boot):
        await asyncio.sleep(0.05)
    tell(shard, "drop")
    await watch(shard, "will be dropped")
    run = await app.plans.start("siege", key="rehearsal")
    await watch(shard, r"\[audit\] news.post")
    tell(shard, "spawn The orc warlord", "hit a mage 900", "hit an archer 1400", "kill a mage")
    await watch(shard, r"\[audit\] towncrier.remove")
    while (run := await app.plans.run(run["id"]))["teardown"] != "done":
        await asyncio.sleep(0.05)
    print("\nThe run's log:", *(line["text"] for line in run["log"]), sep="\n  ")


async def main(folder: str) -> None:
    url = f"sqlite:///{folder}/semel.db"
    settings = {name: secrets.token_hex() for name in ("SEMEL_LINK_TOKEN", "SEMEL_TOKEN")}
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        await enter(app.open(url=url, work=False))
        await app.plans.publish((HERE / "siege.yaml").read_text())
        await app.plans.hold("siege")  # or a rehearsal on Saturday night would start two runs
        serve_link = ("semel", "link", "serve", "--port", "0", "--bridge-port", "0")
        sidecar = await enter(python(*serve_link, **settings))
        places = await watch(sidecar, r"at (http\S+), for a bridge at \S+:(\d+)")
        shard = await enter(python("semel_uo.shard", "--bridge-port", places[2]))
        serve = ("semel", "serve", str(HERE / "siege.py"), "--port", "0", "--url", url)
        server = await enter(python(*serve, SEMEL_LINK_URL=places[1], **settings))
        await watch(server, "^Serving")
        await play(shard)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(KeyboardInterrupt):
        asyncio.run(asyncio.wait_for(main(scratch), PATIENCE_SECONDS))
