"""The XML files of a ServUO folder. Every complaint names its file."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from semel import InvalidInput

Folder = str | os.PathLike[str]

FILE_BYTES = 64 * 1024 * 1024
DEEPEST = 32
REGIONS = "Data/Regions.xml"


def shard_folder(folder: Folder) -> Path:
    path = Path(os.path.expanduser(folder))
    if not os.path.isfile(path / REGIONS):
        raise InvalidInput(f"{path} is no ServUO folder: it has no {REGIONS}")
    return path


def xml_under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise InvalidInput(f"{error.filename}: {error.strerror}")

    return sorted(
        Path(place, name)
        for place, _, names in os.walk(folder, onerror=refuse)
        for name in names
        if name.lower().endswith(".xml") and not name.startswith(".")
    )


@contextlib.contextmanager
def reading(path: Path, root_tag: str) -> Iterator[Element]:
    """The file's root. A ValueError raised inside is reported as a fault of the file."""
    try:
        if not (size := path.stat().st_size):
            raise ValueError("it is empty")
        if size > FILE_BYTES:
            raise ValueError(f"it is over the limit of {FILE_BYTES:,} bytes")
        root = ElementTree.parse(path).getroot()
        if root.tag != root_tag:
            raise ValueError(f"its root is {root.tag!r:.80}, not {root_tag!r}")
        yield root
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    except (ElementTree.ParseError, LookupError) as error:
        cause = f"it is not well-formed XML in the encoding that it declares: {error}"
        raise InvalidInput(f"{path}: {cause}") from None
    except ValueError as error:
        raise InvalidInput(f"{path}: {error}") from None


def name_of(element: Element) -> str:
    return element.get("name", "").strip()


def required_name(element: Element, place: str) -> str:
    if not (name := name_of(element)):
        raise ValueError(f"a <{element.tag}> in {place} has no name")
    return name


def number(element: Element, attribute: str, place: str, default: int | None = None) -> int:
    if (text := element.get(attribute)) is None:
        if default is None:
            raise ValueError(f"a <{element.tag}> of {place} has no {attribute}")
        return default
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,9}\s*", text):
        raise ValueError(f"the {attribute} of {place} is {text!r:.40}, not a whole number")
    return int(text)


def require_shallow(depth: int) -> None:
    if depth > DEEPEST:
        raise ValueError(f"it is nested over the limit of {DEEPEST} deep")
