"""Writing an edited plan back into its YAML, so that its comments and layout stay."""

from __future__ import annotations

import contextlib
import io
import json
import re
from collections import Counter
from typing import Any, NamedTuple

from semel.plans.source import Source, Unreadable
from semel.web.console import drafts
from semel.web.console.fields import Json


class Comment(NamedTuple):
    line: int
    text: str
    may_be_text: bool  # as in `subject: We are #1`


def comments_in(text: str) -> list[Comment]:
    """The comments in YAML that `Source` has already found to be valid."""
    from ruamel.yaml import YAML
    from ruamel.yaml.tokens import ScalarToken

    if "#" not in text:
        return []
    outside, bare_ends = list(text), set()
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, ScalarToken):
            start, end = token.start_mark.index, token.end_mark.index
            outside[start:end] = text[start:end].replace("#", "x")
            bare_ends |= {end} if token.plain else set()
    return [
        Comment(
            text.count("\n", 0, found.start()) + 1,
            found[0].strip(),
            found.start() - 1 in bare_ends and found[0][1:2].isalnum(),
        )
        for found in re.finditer(r"(?<!\S)#.*", "".join(outside))
    ]


def rewritten(text: str, former: Json, draft: Json) -> tuple[str, list[str]]:
    """The text of `former` changed to say `draft`, and the comments that could not be kept."""
    from ruamel.yaml.error import YAMLError

    if _spelled(former) == _spelled(draft):
        return text, []
    comments = Counter(comment.text for comment in comments_in(text))
    if text != drafts.as_yaml(former):  # somebody has laid it out
        yaml, written = drafts.writer("rt", draft), io.StringIO()
        with contextlib.suppress(YAMLError, Unreadable, LookupError, ValueError):
            yaml.dump(_changed(yaml.load(text), former, draft), written)
            # It may say something else, as where a value that was changed has an alias.
            if _spelled(Source(edited := written.getvalue()).data) == _spelled(draft):
                return edited, list(comments - Counter(c.text for c in comments_in(edited)))
    return drafts.as_yaml(draft), list(comments)


def _spelled(value: Any) -> str:
    return json.dumps(value, sort_keys=True)  # `==` would take 1 for true


def _changed(node: Any, old: Any, new: Any) -> Any:
    """`node` holds `old` together with its comments."""
    if _spelled(old) == _spelled(new):
        return node
    if isinstance(old, dict) and isinstance(new, dict) and isinstance(node, dict):
        for name in old.keys() - new.keys():
            del node[name]
        for name, value in new.items():
            node[name] = _changed(node[name], old[name], value) if name in old else value
        return node
    if isinstance(old, list) and isinstance(new, list) and old and isinstance(node, list):
        return _rearranged(node, old, new)
    return new


def _rearranged(node: Any, old: list[Any], new: list[Any]) -> Any:
    """Match unchanged items by value, wherever they have moved, and the rest by their order."""
    unmatched = {place: _spelled(item) for place, item in enumerate(old)}
    origins: dict[int, int] = {}
    for place, text in enumerate(map(_spelled, new)):
        if (origin := next((n for n, was in unmatched.items() if was == text), None)) is not None:
            origins[place] = origin
            del unmatched[origin]
    origins |= zip([n for n in range(len(new)) if n not in origins], unmatched, strict=False)
    items = [
        _changed(node[origins[place]], old[origins[place]], item) if place in origins else item
        for place, item in enumerate(new)
    ]
    beside = {place: node.ca.items[n] for place, n in origins.items() if n in node.ca.items}
    node.clear()
    node.extend(items)
    node.ca.items.clear()
    node.ca.items.update(beside)
    return node
