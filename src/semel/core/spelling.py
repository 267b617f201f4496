"""Complaints about a name that does not exist, with the nearest that does."""

import difflib
from collections.abc import Iterable

from semel.core.limits import NAME_CHARS

_NAMES_LISTED = 8


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a complaint, or nothing if no name is near."""
    near = difflib.get_close_matches(str(name)[:NAME_CHARS], list(known), n=1)
    return f"; did you mean {near[0]!r}?" if near else ""


def no_such(kind: str, name: object, known: Iterable[str]) -> str:
    names = sorted(known)
    listed = ", ".join(names[:_NAMES_LISTED]) + (", ..." if len(names) > _NAMES_LISTED else "")
    hint = suggestion(name, names) or (f"; there is: {listed}" if names else "")
    return f"there is no {kind} {name!r:.80}{hint}"


def loosely(name: str) -> str:
    """A name in the form for comparing: `Employee ID`, `employeeId` and `employee_id` match."""
    return "".join(filter(str.isalnum, name.casefold()))
