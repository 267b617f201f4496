"""Finding tokens in a reference that a bank has changed."""

import re
from functools import cache

TOKEN_CHARS = 32
HALF_CHARS = TOKEN_CHARS // 2

_SEPARATORS = re.compile(r"[\W_]+")


@cache
def _runs(least: int) -> re.Pattern[str]:
    return re.compile(f"[0-9a-f]{{{least},}}")


def candidates(reference: str, length: int = TOKEN_CHARS) -> set[str]:
    """Every stretch of that many hex digits, ignoring case, spaces, line breaks and punctuation.

    The text around a token may end or begin with hex digits too, as "REF" and "Dec" do.
    """
    text = _SEPARATORS.sub("", reference).lower()
    return {
        run[start : start + length]
        for run in _runs(length).findall(text)
        for start in range(len(run) - length + 1)
    }


def halves(token: str) -> tuple[str, str]:
    """One of them survives if the token is cut short at either end, or has one wrong character."""
    return token[:HALF_CHARS], token[HALF_CHARS:]
