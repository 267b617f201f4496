"""Keys that are not plain ASCII, since Unicode has several spellings of the same text."""

from semel.store.conditions import past_keys_beginning
from semel.store.database import Tx

_PAGE_ROWS = 10_000


async def beyond_ascii(
    app: str, action: str, prefix: str, after: str, tx: Tx
) -> tuple[list[str], str | None]:
    """Those on the next page of keys with this prefix, and what to pass as `after` for more."""
    page = await tx.rows(
        "SELECT key, action, app FROM semel_commands /*by semel_by_key*/"
        " WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
        *(max(prefix, after), past_keys_beginning(prefix), _PAGE_ROWS),
    )
    keys = [row[0] for row in page if not row[0].isascii() and (row[1], row[2]) == (action, app)]
    more = len(page) == _PAGE_ROWS and page[-1][0] != after
    return keys, page[-1][0] if more else None
