"""Builds and runs C# with Mono."""

import asyncio
import contextlib
import subprocess
from pathlib import Path

from tests.support.servers import require_program
from tests.uo.stage import Process

BRIDGES = Path(__file__).parents[2] / "bridges"


def build(program, *folders):
    """As C# 6, which the oldest compilers of ServUO's users take, and with no warning."""
    sources = [path for folder in folders for path in sorted(folder.rglob("*.cs"))]
    options = ["-langversion:6", "-warnaserror", f"-out:{program}"]
    built = subprocess.run([require_program("mcs"), *options, *sources], capture_output=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return program


@contextlib.asynccontextmanager
async def running(program, argument):
    process = Process(
        await asyncio.create_subprocess_exec(
            *(require_program("mono"), program, str(argument)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    )
    try:
        yield process
    finally:
        await process.kill()
