"""Browsers' logins, known only by the digests of their cookies."""

from typing import NamedTuple

from semel.kernel import Tx


class Login(NamedTuple):
    digest: str
    app: str
    token_digest: str | None
    name: str
    expires_at: float


async def insert(tx: Tx, login: Login, now: float) -> None:
    await tx.run("DELETE FROM semel_logins WHERE expires_at < ?", now)
    await tx.run("INSERT INTO semel_logins VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *login)


async def unexpired(tx: Tx, digest: str, app: str) -> Login | None:
    found = await tx.rows(
        "SELECT digest, app, token_digest, name, expires_at FROM semel_logins"
        " WHERE digest = ? AND app = ? AND expires_at > ?",
        *(digest, app, await tx.now()),
    )
    return Login(*found[0]) if found else None


async def delete(tx: Tx, digest: str) -> None:
    await tx.run("DELETE FROM semel_logins WHERE digest = ?", digest)
