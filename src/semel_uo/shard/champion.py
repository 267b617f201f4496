"""A champion's boss. Only its death is an event, although it can leave in other ways."""

from collections import Counter
from dataclasses import dataclass, field

from semel.link import Bridge
from semel_uo.atlas import Atlas
from semel_uo.places import Area, Region
from semel_uo.terminal import show

_YEW = Region("Yew", "Felucca", None)
_ALTAR = ("Felucca", 550, 950)
# For a stand-in with no ServUO folder: one town, of made-up bounds, around the altar.
ONE_TOWN = Atlas([_YEW], [], [], [Area(_YEW, (0, 0), range(400, 700), range(800, 1_100))])


@dataclass
class _Boss:
    name: str
    spot: tuple[str, int, int] = _ALTAR
    damage: Counter[str] = field(default_factory=Counter)


class Champion:
    def __init__(self, bridge: Bridge, atlas: Atlas) -> None:
        self._bridge = bridge
        self._atlas = atlas
        self._boss: _Boss | None = None

    def spawn(self, name: str) -> None:
        if self._boss is not None:
            raise ValueError(f"{self._boss.name} is up already")
        self._boss = _Boss(name)
        show(f"[champion] {name} has risen")

    def move(self, facet: str, x: int, y: int) -> None:
        boss = self._living()
        if facet not in (facets := sorted({region.facet for region in self._atlas.regions})):
            raise ValueError(f"there is no facet {facet!r}; there is: {', '.join(facets)}")
        boss.spot = (facet, x, y)
        show(f"[champion] {boss.name} is lured to {facet} {x} {y}")

    def hit(self, player: str, amount: int) -> None:
        boss = self._living()
        boss.damage[player] += amount
        show(f"[champion] {player} hits {boss.name} for {amount}")

    def kill(self, killer: str | None) -> None:
        boss = self._living()
        facet, x, y = boss.spot
        region = self._atlas.region_at(facet, x, y)
        damage = [{"player": player, "amount": n} for player, n in boss.damage.most_common()]
        kill = {"boss": boss.name, "damage": damage, "facet": facet, "x": x, "y": y}
        kill |= {"killer": killer} if killer else {}
        kill |= {"region": region.name} if region else {}
        self._bridge.emit("champ.boss.killed", kill)
        self._boss = None
        show(f"[champion] {boss.name} is slain in {region.name if region else 'the wilds'}")

    def despawn(self) -> None:
        show(f"[champion] {self._living().name} is gone, unslain")
        self._boss = None

    def reset(self) -> None:
        self._boss = None
        show("[champion] the altar is reset")

    def _living(self) -> _Boss:
        if self._boss is None:
            raise ValueError("no boss is up; spawn one first")
        return self._boss
