"""What torture has found, kept where it can be brought about on purpose."""

import socket

import pytest

from semel.store.database import StoreDown
from semel.store.drivers.postgres.database import PostgresDatabase


async def test_a_connection_ended_while_idle_is_reported_in_plain_words(postgres, postgres_url):
    database = PostgresDatabase(postgres_url)
    await database.connect(create=True)
    backend = await database.read(lambda tx: tx.value("SELECT pg_backend_pid()"))
    (connection,) = database._idle
    postgres.execute(f"SELECT pg_terminate_backend({backend}, 60000)")
    # The server's last words have been read, and the end of the stream behind them not yet.
    with connection._transport.get_extra_info("socket").dup() as stream:
        connection._protocol.data_received(stream.recv(4096, socket.MSG_DONTWAIT))
    with pytest.raises(StoreDown, match="the server ended the connection"):
        await database.read(lambda tx: tx.value("SELECT 1"))
    assert await database.read(lambda tx: tx.value("SELECT 1")) == 1
    await database.close()
