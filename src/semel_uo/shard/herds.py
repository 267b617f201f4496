"""The stand-in's spawned creatures. Unlike its posts, they are in the world save."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from semel.link import Refusal
from semel_uo.atlas import Atlas
from semel_uo.placing import MOST_CREATURES, WIDEST_RADIUS
from semel_uo.shard.arguments import text, whole
from semel_uo.terminal import show

MOST_HERDS = 1_000


@dataclass
class _Herd:
    creature: str
    place: str
    alive: int

    def __str__(self) -> str:
        return f"{self.alive} of {self.creature} at {self.place}"


_SAVE = TypeAdapter(dict[str, _Herd])


class Herds:
    """Without an atlas, any creature and facet is taken. Without `saves`, nothing is kept."""

    def __init__(self, atlas: Atlas | None = None, saves: Path | None = None) -> None:
        self._atlas = atlas
        self._saves = saves
        self._herds = self._saved()

    def create(self, args: dict[str, Any]) -> None:
        herd_id, creature, facet = (text(args, name) for name in ("id", "creature", "facet"))
        x, y = (whole(args, name, 0, 65_535) for name in ("x", "y"))
        count = whole(args, "count", 1, MOST_CREATURES)
        whole(args, "radius", 0, WIDEST_RADIUS)
        if herd_id in self._herds:  # a repeat from before a restart
            return
        if self._atlas is not None:
            if creature.lower() not in {known.id for known in self._atlas.creatures}:
                raise Refusal(f"the shard has no creature {creature!r:.80}")
            if facet.lower() not in {region.facet.lower() for region in self._atlas.regions}:
                raise Refusal(f"the shard has no facet {facet!r:.80}")
        if len(self._herds) >= MOST_HERDS:
            raise Refusal(f"the limit of {MOST_HERDS:,} spawns is up already")
        self._herds[herd_id] = herd = _Herd(creature, f"{facet} {x} {y}", count)
        show(f"[spawn] appeared: {herd}")

    def remove(self, args: dict[str, Any]) -> None:
        herd_id, saved = text(args, "id"), self._saved()
        if saved.pop(herd_id, None):  # or a crash before the next save would bring them back
            self._write(saved)
        if herd := self._herds.pop(herd_id, None):
            show(f"[spawn] removed: {herd}")

    def alive(self, ids: list[str]) -> dict[str, int]:
        return {herd_id: self._herds[herd_id].alive for herd_id in ids if herd_id in self._herds}

    def look(self) -> None:
        for herd_id, herd in self._herds.items():
            show(f"[look] spawn {herd_id}: {herd}")

    def slay(self, count: int) -> None:
        for herd in self._herds.values():
            if slain := min(count, herd.alive):
                herd.alive, count = herd.alive - slain, count - slain
                show(f"[spawn] slain: {slain} of {herd.creature}")

    def save(self) -> None:
        self._write(self._herds)
        show("[shard] the world is saved")

    def _saved(self) -> dict[str, _Herd]:
        try:
            return _SAVE.validate_json(self._saves.read_bytes()) if self._saves else {}
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise ValueError(f"{self._saves}: {error.strerror}") from None
        except ValidationError:
            raise ValueError(f"{self._saves} is no world save of the stand-in") from None

    def _write(self, herds: dict[str, _Herd]) -> None:
        if self._saves is None:
            raise ValueError("there is nowhere to save the world; start with --saves FILE")
        draft = self._saves.with_name(f"{self._saves.name}.part")
        try:
            draft.write_bytes(_SAVE.dump_json(herds))
            draft.replace(self._saves)
        except OSError as error:
            raise ValueError(f"{self._saves}: {error.strerror}") from None
