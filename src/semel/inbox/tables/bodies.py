"""The bodies of messages that are too large to keep among their commands' arguments."""

import base64

from semel.kernel import Batch, Tx

_PART_BYTES = 384 * 1024


def in_parts(body: bytes) -> list[str]:
    return [
        base64.b64encode(body[start : start + _PART_BYTES]).decode()
        for start in range(0, len(body), _PART_BYTES)
    ]


async def keep(tx: Tx, command: str, parts: list[str]) -> None:
    await tx.run(
        "INSERT INTO semel_message_bodies SELECT ?, part, data FROM batch WHERE true"
        " ON CONFLICT DO NOTHING",
        command,
        batch=Batch("part int4, data text", list(enumerate(parts))),
    )


async def read(tx: Tx, command: str) -> bytes:
    parts = await tx.rows(
        "SELECT data FROM semel_message_bodies WHERE command = ? ORDER BY part", command
    )
    return b"".join(base64.b64decode(row[0]) for row in parts)


async def drop(tx: Tx, commands: list[str]) -> None:
    """For pruning: a body goes when its command's arguments do."""
    await tx.run("DELETE FROM semel_message_bodies WHERE command IN (?*)", commands)
