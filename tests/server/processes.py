"""`semel serve` and `semel worker` as real processes, and HTTP by hand."""

import asyncio
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

from tests.support.waiting import PATIENCE_SECONDS, eventually

APP = Path(__file__).with_name("stopping_app.py")
TOKEN = "a-token-from-the-environment"


class Program:
    def __init__(self, folder, url, *args, token=TOKEN):
        self.folder = folder
        self._log = folder / f"{uuid.uuid4().hex}.log"
        settings = {"SEMEL_URL": url, **({"SEMEL_TOKEN": token} if token else {})}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "semel", args[0], str(APP), *args[1:]],
                cwd=folder,
                env={**os.environ, **settings},
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._log.read_text()

    async def until(self, condition):
        def met():
            ended = self.process.poll() is not None
            found = condition()
            assert found or not ended, self.output
            return found

        return await eventually(met)

    async def port(self):
        found = await self.until(lambda: re.search(r"http://127\.0\.0\.1:(\d+)", self.output))
        return int(found[1])

    async def has_marked(self, *names):
        marks = [self.folder / name for name in names]  # each is created, and then written
        await self.until(lambda: all(mark.exists() and mark.stat().st_size for mark in marks))

    async def exit_status(self):
        return await asyncio.to_thread(self.process.wait, PATIENCE_SECONDS)


class Wire:
    """One connection, for requests that a client library would not leave unfinished."""

    @classmethod
    async def to(cls, port, token=TOKEN):
        wire = cls()
        wire.token = token
        wire.reader, wire.writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
        return wire

    def send(self, request_line, *headers):
        lines = [f"{request_line} HTTP/1.1", "Host: x", f"Authorization: Bearer {self.token}"]
        self.writer.write("\r\n".join([*lines, *headers, "", ""]).encode())

    async def until(self, text):
        return (await asyncio.wait_for(self.reader.readuntil(text), PATIENCE_SECONDS)).decode()

    async def status(self):
        return int((await self.until(b"\r\n\r\n")).split()[1])

    async def begin_post(self, path, length, *headers):
        """Returns once the route is reading the body, and so the request has been admitted."""
        self.send(f"POST {path}", f"Content-Length: {length}", "Expect: 100-continue", *headers)
        assert await self.status() == 100

    async def rest(self):
        """All that comes until the server closes the connection."""
        rest = await asyncio.wait_for(self.reader.read(), PATIENCE_SECONDS)
        self.writer.close()
        return rest.decode()
