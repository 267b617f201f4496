"""Regions, from Data/Regions.xml, and landmarks, from Data/Locations."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from semel_uo import files
from semel_uo.files import name_of, number, required_name

_USUAL_PRIORITY = 50
# A file of landmarks is named after its facet, and its own heading is not ("Tokuno Islands").
_FACETS = {f.lower(): f for f in ("Felucca", "Trammel", "Ilshenar", "Malas", "Tokuno", "TerMur")}


@dataclass(frozen=True)
class Region:
    name: str
    facet: str
    parent: str | None  # the nearest named region around it

    @property
    def id(self) -> str:
        return f"{self.facet}/{self.name}"


@dataclass(frozen=True)
class Landmark:
    name: str
    facet: str
    groups: tuple[str, ...]
    x: int
    y: int
    z: int

    @property
    def id(self) -> str:
        return "/".join((self.facet, *self.groups, self.name))


class Area(NamedTuple):
    """One rectangle, and the region whose name it goes by. The highest rank wins a spot."""

    region: Region
    rank: tuple[int, int]
    xs: range
    ys: range


def read_regions(folder: Path) -> tuple[list[Region], list[Area]]:
    found: list[Region | Area] = []
    with files.reading(folder / files.REGIONS, "ServerRegions") as root:
        for facet in root.iterfind("Facet"):
            name = required_name(facet, "the file")
            for element in facet.iterfind("region"):
                place = repr(name_of(element) or name)
                priority = number(element, "priority", place, _USUAL_PRIORITY)
                found += _region(element, name, None, priority, 0)
    return [r for r in found if isinstance(r, Region)], [a for a in found if isinstance(a, Area)]


def _region(
    element: Element, facet: str, named: Region | None, priority: int, depth: int
) -> Iterator[Region | Area]:
    files.require_shallow(depth)
    if name := name_of(element):
        yield (named := Region(name, facet, named.name if named else None))
    if named is not None:
        for rect in element.iterfind("rect"):
            yield Area(named, (priority, depth), *_sides(rect, repr(named.id)))
    for inner in element.iterfind("region"):
        yield from _region(inner, facet, named, priority, depth + 1)


def _sides(rect: Element, place: str) -> tuple[range, range]:
    if "x1" in rect.attrib:
        x1, x2, y1, y2 = (number(rect, name, place) for name in ("x1", "x2", "y1", "y2"))
        return range(x1, x2), range(y1, y2)
    x, y, width, height = (number(rect, name, place) for name in ("x", "y", "width", "height"))
    return range(x, x + width), range(y, y + height)


def read_landmarks(folder: Path) -> list[Landmark]:
    found: list[Landmark] = []
    for path in files.xml_under(folder / "Data" / "Locations"):
        facet = _FACETS.get(path.stem.lower(), path.stem)
        with files.reading(path, "places") as root:
            # A lone outermost group is the facet's heading.
            found += _landmarks(root[0] if [e.tag for e in root] == ["parent"] else root, facet, ())
    return found


def _landmarks(group: Element, facet: str, groups: tuple[str, ...]) -> Iterator[Landmark]:
    files.require_shallow(len(groups))
    place = "/".join((facet, *groups))
    for element in group:
        if element.tag == "parent":
            yield from _landmarks(element, facet, (*groups, required_name(element, repr(place))))
        elif element.tag == "child":
            name = required_name(element, repr(place))
            whose = repr(f"{place}/{name}")
            x, y = number(element, "x", whose), number(element, "y", whose)
            yield Landmark(name, facet, groups, x, y, number(element, "z", whose, 0))
