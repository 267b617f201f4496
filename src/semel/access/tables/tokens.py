"""Bearer tokens, known only by their digests."""

from typing import NamedTuple

from semel.kernel import Tx


class TokenInfo(NamedTuple):
    name: str
    role: str
    created_at: float
    revoked_at: float | None


_SELECT = "SELECT name, role, created_at, revoked_at FROM semel_tokens"


async def insert_if_name_is_free(tx: Tx, digest: str, name: str, role: str, now: float) -> None:
    await tx.run(
        "INSERT INTO semel_tokens VALUES (?, ?, ?, ?, NULL) ON CONFLICT DO NOTHING",
        *(digest, name, role, now),
    )


async def unrevoked(tx: Tx, digest: str) -> TokenInfo | None:
    found = await tx.rows(f"{_SELECT} WHERE digest = ? AND revoked_at IS NULL", digest)
    return TokenInfo(*found[0]) if found else None


async def read_all(tx: Tx) -> list[TokenInfo]:
    return [TokenInfo(*row) for row in await tx.rows(f"{_SELECT} ORDER BY created_at, name")]


async def revoke(tx: Tx, name: str, now: float) -> None:
    await tx.run(
        "UPDATE semel_tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL", now, name
    )
