"""Creatures, from the entries of a shard's spawners."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from semel_uo import files

_FOLDERS = ("Spawns", "RevampedSpawns")
# Controls such as `#XY,1,2;` may come first, and arguments, properties and counts may follow.
_TYPE = re.compile(r"\s*(?:#[^;]*;\s*)*([A-Za-z_]\w*)\s*(?:[:/,=]|$)", re.ASCII)
_DIRECTIVE = re.compile(
    r"set|setvar|seton\w+|setaccounttag|if|while|foreach|goto|waituntil|spawn|despawn|command"
    r"|give|take|takegive|takebytype|gump|browser|send(ascii)?msg|b?cast|b?sound|m?effect|music"
    r"|resurrect|poison|damage"
)
# An entry does not say whether it is a creature, so only names that are plainly items are left out.
_ITEM = re.compile(
    r"(bookof|farmable|treasurelevel|treasurechest)\w+"
    r"|\w*(scroll|book|mantra|potion|chest|crate|barrel|weeds|addon|deed)"
    r"|\w*(tele|teleporter|portal|moongate|door|spawner|waypoint)"
    r"|\w{4,}nest|static|gold"
    r"|blackpearl|bloodmoss|garlic|ginseng|mandrakeroot|nightshade|spiderssilk|sulfurousash"
)


@dataclass(frozen=True)
class Creature:
    name: str

    @property
    def id(self) -> str:
        """The shard ignores case, and its files spell one type in several ways."""
        return self.name.lower()


def read_creatures(folder: Path) -> list[Creature]:
    names: set[str] = set()
    for path in (path for name in _FOLDERS for path in files.xml_under(folder / name)):
        with files.reading(path, "Spawns") as root:
            names.update(match[1] for entry in _entries(root) if (match := _TYPE.match(entry)))
    # The spelling that comes last is kept: the one whose capitals best show its words.
    spellings = {name.lower(): name for name in sorted(names, key=_legibility)}
    return [
        Creature(name)
        for key, name in sorted(spellings.items())
        if not _DIRECTIVE.fullmatch(key) and not _ITEM.fullmatch(key)
    ]


def _entries(root: Element) -> Iterator[str]:
    for objects in root.iterfind("Points/Objects2"):
        yield from (objects.text or "").split(":OBJ=")
    for objects in root.iterfind("Points/Objects"):  # the older form: `orc=2:ettin=1`
        yield from (objects.text or "").split(":")


def _legibility(name: str) -> tuple[int, str]:
    return len(re.findall("[A-Z][a-z]", name)), name
