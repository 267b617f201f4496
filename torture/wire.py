"""How the run's processes talk: a line of JSON each way, over Unix sockets in the run's folder."""

import asyncio
import json
import socket
from pathlib import Path
from typing import Any

BACKLOG = 4_096
_LONGEST_LINE = 2**30  # the target's whole book is one answer


def encode(message: Any) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> Any:
    if not line.endswith(b"\n"):
        raise ConnectionResetError("the other end hung up")
    return json.loads(line)


async def ask(path: Path, message: Any) -> Any:
    reader, writer = await asyncio.open_unix_connection(path, limit=_LONGEST_LINE)
    try:
        writer.write(encode(message))
        return decode(await reader.readline())
    finally:
        writer.close()


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


def ask_blocking(path: Path, message: Any) -> Any:
    with connect(path) as connection, connection.makefile("rb") as reader:
        connection.sendall(encode(message))
        return decode(reader.readline())
