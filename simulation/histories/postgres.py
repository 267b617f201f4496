"""Histories on a real PostgreSQL, whose clock is made to show the machine's virtual time.

Each ledger is a schema. The search path puts a `clock_timestamp()` of ours before the built-in one.
"""

from __future__ import annotations

import socket
from typing import Any

import asyncpg
import psycopg

import semel
from simulation.histories.machine import Machine

_READY = b"Z\0\0\0\5"  # and one byte of status: the end of the server's answer
_FLUSH, _GOODBYE = b"H\0\0\0\4", b"X\0\0\0\4"


def drop_schemas(url: str, prefix: str) -> None:
    with psycopg.connect(url, autocommit=True) as admin:
        sql = "SELECT nspname FROM pg_namespace WHERE starts_with(nspname, %s)"
        for (schema,) in admin.execute(sql, [prefix]).fetchall():
            admin.execute(f"DROP SCHEMA {schema} CASCADE")


class Server:
    def __init__(self, url: str, prefix: str, machine: Machine) -> None:
        self.url, self.prefix = url, prefix
        self.admin = psycopg.connect(url, autocommit=True)
        self.admin.execute(
            "SET synchronous_commit = off;"
            f"CREATE SCHEMA {prefix}; CREATE SEQUENCE {prefix}.micros;"
            f"CREATE FUNCTION {prefix}.clock_timestamp() RETURNS timestamptz LANGUAGE plpgsql AS"
            f" 'BEGIN RETURN (SELECT to_timestamp(last_value / 1e6) FROM {prefix}.micros); END'"
        )
        self._watch_sockets(machine)

    def _watch_sockets(self, machine: Machine) -> None:
        """Set the clock before each request, and keep time from leaping until it is answered."""
        real_send, real_recv = socket.socket.send, socket.socket.recv
        tails: dict[socket.socket, bytes | None] = {}  # None if any answer is a whole one

        def send(sock: socket.socket, data: Any) -> int:
            self.admin.execute(f"SELECT setval('{self.prefix}.micros', %s)", [micros()])
            if (end := bytes(data[-5:])) != _GOODBYE:
                machine.awaited.add(sock)
                tails[sock] = None if end == _FLUSH else b""
            return real_send(sock, data)

        def recv(sock: socket.socket, size: int) -> bytes:
            data = real_recv(sock, size)
            if (tail := tails.get(sock)) is not None:
                tail = tails[sock] = tail + data
            if not data or tail is None or _READY in tail:
                machine.awaited.discard(sock)
            return data

        def micros() -> int:
            return int(machine.wall() * 1e6)

        socket.socket.send, socket.socket.recv = send, recv


class PostgresLedger:
    is_file = False

    def __init__(self, server: Server, name: str) -> None:
        self._admin, self._schema = server.admin, f"{server.prefix}_{name}"
        self._admin.execute(f"CREATE SCHEMA {self._schema}")
        path = f"{self._schema},{server.prefix},pg_catalog"
        joint = "&" if "?" in server.url else "?"
        self.url = f"{server.url}{joint}sslmode=disable&options=-csearch_path%3D{path}"

    def back_up(self) -> dict[str, bytes]:
        sql = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = %s"
        backup = {}
        for (table,) in self._admin.execute(sql, [self._schema]).fetchall():
            with self._admin.cursor().copy(f"COPY {table} TO STDOUT") as rows:
                backup[table] = b"".join(rows)
        return backup

    def put_back(self, backup: dict[str, bytes], *, in_use: bool) -> None:
        for table, data in backup.items():
            self._admin.execute(f"DELETE FROM {table}")
            with self._admin.cursor().copy(f"COPY {table} FROM STDIN") as rows:
                rows.write(data)

    async def submit_in_transaction(
        self, action: semel.Action[..., Any], key: str, args: tuple[Any, ...], *, commit: bool
    ) -> None:
        connection = await asyncpg.connect(self.url)
        try:
            await connection.execute("BEGIN")
            await action.once(key, tx=connection).submit(*args)
            await connection.execute("COMMIT" if commit else "ROLLBACK")
        finally:
            await connection.close()
