"""What a shard's own files say of its world. The shard need not be running."""

from __future__ import annotations

from dataclasses import dataclass, field

from semel_uo.files import Folder, shard_folder
from semel_uo.places import Area, Landmark, Region, read_landmarks, read_regions
from semel_uo.spawns import Creature, read_creatures


@dataclass(frozen=True)
class Atlas:
    regions: list[Region]
    landmarks: list[Landmark]
    creatures: list[Creature]
    _areas: list[Area] = field(repr=False)

    @classmethod
    def load(cls, folder: Folder) -> Atlas:
        """Read a ServUO folder, or raise `semel.InvalidInput` with the file and the cause."""
        path = shard_folder(folder)
        regions, areas = read_regions(path)
        return cls(regions, read_landmarks(path), read_creatures(path), areas)

    def region_at(self, facet: str, x: int, y: int) -> Region | None:
        """The nearest named region around a spot, at any height. None in the wilds."""
        around = [a for a in self._areas if x in a.xs and y in a.ys and a.region.facet == facet]
        return max(around, key=lambda area: area.rank).region if around else None
