"""Asking an option source for its values."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from semel.core.errors import InvalidInput
from semel.host import Host
from semel.loops import in_thread

MOST_CHOICES = 2_000


class Choice(NamedTuple):
    value: str | int
    label: str


class Unfit(InvalidInput):
    """The source answered, but not with something that can be offered."""


async def ask(name: str, source: Callable[[], Any]) -> list[Choice]:
    """It gives values, pairs of a value and a label, or a mapping from values to labels."""
    given = await in_thread(Host(), source)
    given = await given if inspect.isawaitable(given) else given
    items = given.items() if isinstance(given, Mapping) else given
    choices = []
    for item in itertools.islice(items, MOST_CHOICES + 1):
        value, label = item if isinstance(item, tuple | list) and len(item) == 2 else (item, item)
        if not isinstance(value, str | int):
            raise Unfit(f"the option source {name!r} gave {value!r:.80}, not text or an integer")
        choices.append(Choice(value, str(label)))
    if len(choices) > MOST_CHOICES:
        raise Unfit(
            f"the option source {name!r} has more than the limit of {MOST_CHOICES:,} values"
        )
    return choices
