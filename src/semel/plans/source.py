"""Reads a plan's YAML into plain JSON values, and remembers the line of each."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import warnings
from collections.abc import Sequence
from typing import Any

from semel.core.errors import missing_extra
from semel.core.limits import storable

SOURCE_BYTES = 256 * 1024
# These two count what an alias stands for each time that it is used.
MOST_VALUES = 50_000
MOST_CHARACTERS = 1024 * 1024
DEEPEST = 32

Path = tuple[str | int, ...]
_TAG = "tag:yaml.org,2002:"


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@functools.cache
def _bounded_scanner() -> Any:
    """Depth is refused while the text is scanned, as each open bracket slows every later token."""
    from ruamel.yaml.scanner import Scanner

    class Bounded(Scanner):
        def fetch_more_tokens(self) -> Any:
            if self.flow_level + len(self.indents) > DEEPEST + 1:
                cause = f"it is nested deeper than the limit of {DEEPEST}"
                raise Unreadable(self.reader.line + 1, cause)
            return super().fetch_more_tokens()

    return Bounded


class Source:
    def __init__(self, text: str, what: str = "the plan") -> None:
        try:
            from ruamel.yaml import YAML
            from ruamel.yaml.error import YAMLError
        except ModuleNotFoundError:
            raise missing_extra("A plan", "plans") from None
        if len(text.encode(errors="replace")) > SOURCE_BYTES:
            raise Unreadable(1, f"{what} is over the limit of {SOURCE_BYTES:,} bytes")
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.Scanner = _bounded_scanner()
        self._lines: dict[Path, int] = {}
        self._values = self._characters = 0
        try:
            with warnings.catch_warnings(action="ignore"):
                root = self._yaml.compose(text)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
            raise Unreadable(mark.line + 1 if mark else 1, f"this is not YAML: {cause}") from None
        except RecursionError:
            raise Unreadable(1, f"it is nested deeper than the limit of {DEEPEST}") from None
        except (ValueError, OverflowError, AssertionError) as error:  # a bad escape or directive
            raise Unreadable(1, f"this is not YAML: {error}") from None
        if root is None or root.id != "mapping":
            raise Unreadable(
                1,
                "a plan is a mapping, with a name and phases"
                if what == "the plan"
                else f"{what} is no mapping",
            )
        self.data: dict[str, Any] = self._value(root, ())
        # Where the value of each of the plan's own fields stands in the text.
        self.spans = {key.value: (v.start_mark.index, v.end_mark.index) for key, v in root.value}

    def line_of(self, path: Sequence[str | int]) -> int:
        """The line of the value at this path, or of its nearest ancestor if the file lacks it."""
        places = (tuple(path[:length]) for length in range(len(path), -1, -1))
        return next(self._lines[place] for place in places if place in self._lines)

    def _value(self, node: Any, path: Path) -> Any:
        line = self._lines.setdefault(path, node.start_mark.line + 1)
        self._values += 1
        if len(path) > DEEPEST:
            raise Unreadable(line, f"it is nested deeper than the limit of {DEEPEST}")
        if self._values > MOST_VALUES:
            raise Unreadable(line, f"with aliases written out, it has over {MOST_VALUES:,} values")
        kind = str(node.tag).removeprefix(_TAG)
        if (node.id, kind) == ("sequence", "seq"):
            return [self._value(item, (*path, index)) for index, item in enumerate(node.value)]
        if (node.id, kind) == ("mapping", "map"):
            return self._mapping(node, path)
        if node.id == "scalar" and kind in ("str", "timestamp", "value"):
            return self._text(node, line)
        if node.id == "scalar" and kind in ("int", "float", "bool", "null"):
            try:
                value = self._yaml.constructor.construct_object(node)
                if value is None or math.isfinite(value):
                    return value
            except (ValueError, LookupError, OverflowError):
                pass
            raise Unreadable(line, f"{node.value!r:.40} is not a value that JSON can hold")
        raise Unreadable(line, f"the tag {node.tag!s:.80} is not allowed here")

    def _text(self, node: Any, line: int) -> str:
        text: str = node.value
        self._characters += len(text)
        if self._characters > MOST_CHARACTERS:
            cause = f"with aliases written out, it has over {MOST_CHARACTERS:,} characters"
            raise Unreadable(line, cause)
        if storable(text) != text:
            raise Unreadable(line, "the text holds a NUL or half of a surrogate pair")
        return text

    def _mapping(self, node: Any, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.id != "scalar":
                raise Unreadable(line, "a key must be plain text; quote a value that has braces")
            if (name := self._text(key, line)) in own:
                raise Unreadable(line, f"{name!r:.80} is given twice")
            self._lines[*path, name] = line
            read = self._value(value, (*path, name))
            if str(key.tag) != f"{_TAG}merge":
                own[name] = read
                continue
            for other in read if isinstance(read, list) else [read]:
                if not isinstance(other, dict):
                    raise Unreadable(line, "<< takes a mapping, or a list of them")
                merged = other | merged
        return merged | own


def renamed(text: str, name: str) -> str:
    """The plan's text under another name, with its comments and layout if they can be kept."""
    source = Source(text)
    wanted, (start, end) = source.data | {"name": name}, source.spans.get("name", (0, 0))
    for spelling in (name, json.dumps(name))[text[start] == '"' :]:
        with contextlib.suppress(Unreadable):
            if Source(edited := text[:start] + spelling + text[end:]).data == wanted:
                return edited
    return json.dumps(wanted, indent=2)  # the name is an anchor, or was merged in
