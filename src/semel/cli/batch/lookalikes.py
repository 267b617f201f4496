"""Keys that a person cannot tell apart, and that would still run as two commands."""

from __future__ import annotations

import re
import unicodedata

# Unicode's Default_Ignorable_Code_Point, which `unicodedata` does not offer, and the blank Braille
# pattern. Many of them count as printable.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
DIFFERENCE = "only by Unicode normal form or an invisible character"


def as_seen(key: str) -> str:
    """The key as a person sees it. It is only compared: a command keeps the key as written."""
    if key.isascii():
        return key
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", key)).strip()
