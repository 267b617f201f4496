"""Turns a spawn's creature and place into what the shard takes: a type and coordinates."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from semel import InvalidInput
from semel_uo.places import read_landmarks
from semel_uo.spawns import read_creatures

T = TypeVar("T")

MOST_CREATURES = 100
WIDEST_RADIUS = 50


@with_config(ConfigDict(extra="forbid"))
class Spot(TypedDict):
    """Without `z`, it is on the ground."""

    facet: Annotated[str, Field(min_length=1, max_length=255)]
    x: Annotated[int, Field(ge=0, le=65_535)]
    y: Annotated[int, Field(ge=0, le=65_535)]
    z: NotRequired[Annotated[int, Field(ge=-128, le=127)]]


def placement(folder: Path, creature: str, at: str | Spot) -> dict[str, Any]:
    """A dry run sees only the names that a plan states, so they are all checked again here."""
    creatures = {found.id: found for found in read_creatures(folder)}
    name = _entry(creatures, creature.lower(), "creature").name
    if not isinstance(at, str):
        return {"creature": name, **at}
    place = _entry({found.id: found for found in read_landmarks(folder)}, at, "landmark")
    return {"creature": name, "facet": place.facet, "x": place.x, "y": place.y, "z": place.z}


def _entry(entries: Mapping[str, T], wanted: str, kind: str) -> T:
    if wanted in entries:
        return entries[wanted]
    hint = "".join(
        f"; did you mean {n!r}?" for n in difflib.get_close_matches(wanted[:255], entries, 1)
    )
    raise InvalidInput(f"the atlas has no {kind} {wanted!r:.80}{hint}")
