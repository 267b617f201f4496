"""The exceptions that stand for a call that did not come back."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from types import ModuleType

LostReply = BaseException | type[BaseException]

STANDARD = (TimeoutError, ConnectionResetError)
# What well-known clients raise instead, once the request may have arrived.
_OF_LIBRARIES = {
    "aiohttp": ("ServerDisconnectedError",),
    "httpx": ("ReadTimeout", "ReadError"),
    "httpx2": ("ReadTimeout", "ReadError"),
    "requests": ("ReadTimeout", "ConnectionError"),
    "smtplib": ("SMTPServerDisconnected",),
    "stripe": ("APIConnectionError",),
}


def clients_among(things: Sequence[object]) -> tuple[str, ...]:
    """The well-known libraries that these modules and classes belong to."""
    names = [thing.__name__ for thing in things if type(thing) is ModuleType]
    names += [str(thing.__module__) for thing in things if issubclass(type(thing), type)]
    return tuple(sorted(_OF_LIBRARIES.keys() & {name.partition(".")[0] for name in names}))


def of_clients(libraries: Iterable[str]) -> list[LostReply]:
    modules = [(sys.modules.get(lib), name) for lib in libraries for name in _OF_LIBRARIES[lib]]
    return [getattr(*named) for named in modules if hasattr(*named)]  # a fake may bear the name


def made(error: LostReply) -> BaseException:
    if not isinstance(error, type):
        return error.with_traceback(None)
    try:
        return error()
    except TypeError:
        return error("no reply came")
