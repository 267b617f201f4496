"""A stand-in for a reverse proxy. It strips a path prefix and rewrites Host, as nginx would."""

import asyncio
import contextlib
import re


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(65_536):
            writer.write(data)
            await writer.drain()


@contextlib.asynccontextmanager
async def proxy(upstream, prefix):
    """The address at which the server at `upstream` is then reached, with the prefix."""
    authority = upstream.removeprefix("http://")

    async def forward(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            method, _, rest = (await reader.readuntil(b"\r\n\r\n")).decode().partition(" ")
            if not rest.startswith(f"{prefix}/"):
                return writer.write(b"HTTP/1.0 404 Not Found\r\n\r\n")
            rest = re.sub(r"(?im)^(host|connection):.*\n", "", rest.removeprefix(prefix))
            head = f"{method} {rest[:-2]}Host: {authority}\r\nConnection: close\r\n\r\n"
            answers, requests = await asyncio.open_connection(*authority.split(":"))
            requests.write(head.encode())
            await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

    with contextlib.closing(await asyncio.start_server(forward, "127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{prefix}"
