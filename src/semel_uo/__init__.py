"""Scheduled in-game events on an Ultima Online shard: `app.include("uo")`."""

import importlib
from typing import TYPE_CHECKING, Any

from semel_uo.atlas import Atlas
from semel_uo.places import Landmark, Region
from semel_uo.spawns import Creature

if TYPE_CHECKING:
    from semel_uo.declarations import (
        broadcast,
        module,
        news_post,
        spawn,
        towncrier_announce,
        towncrier_post,
    )

__all__ = [
    "Atlas",
    "Creature",
    "Landmark",
    "Region",
    "broadcast",
    "module",
    "news_post",
    "spawn",
    "towncrier_announce",
    "towncrier_post",
]


def __getattr__(name: str) -> Any:
    # The atlas and the stand-in shard work without the link's client, and the extra that it needs.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("semel_uo.declarations"), name)
