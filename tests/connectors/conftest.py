import functools
import socket

import pytest

from tests.connectors.support import Target, outcome


@pytest.fixture
async def target():
    server = await Target().start()
    yield server
    await server.stop()


@pytest.fixture
def closed_port():
    """Bound, so that nobody else takes it, but not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def run(sqlite_url):
    return functools.partial(outcome, sqlite_url)
