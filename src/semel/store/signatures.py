"""What each action takes and returns, as the app last declared it."""

from collections.abc import Mapping

from semel.store.database import Batch, Tx


async def of_app(tx: Tx, app: str) -> dict[str, str]:
    found = await tx.rows("SELECT action, outlines FROM semel_signatures WHERE app = ?", app)
    return {row[0]: row[1] for row in found}


async def of_action(tx: Tx, app: str, action: str) -> str | None:
    sql = "SELECT outlines FROM semel_signatures WHERE app = ? AND action = ?"
    text: str | None = await tx.value(sql, app, action)
    return text


async def write(tx: Tx, app: str, outlines: Mapping[str, str]) -> None:
    await tx.run(
        "INSERT INTO semel_signatures SELECT ?, action, outlines FROM batch WHERE true"
        " ON CONFLICT (app, action) DO UPDATE SET outlines = excluded.outlines",
        app,
        batch=Batch("action text, outlines text", sorted(outlines.items())),
    )
