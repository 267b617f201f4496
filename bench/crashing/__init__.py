"""The crash test's target, and a module for each engine.

An engine's module has `submit(url, count)` and `watching(url, setting)`, which yields a function
that reads what the engine is still `Holding`. Run as a program, it is the worker.
"""

from typing import NamedTuple

AT_ONCE = 16


class Holding(NamedTuple):
    """The commands, by number, that an engine has neither finished nor forgotten."""

    working: set[int]  # it will get to these by itself
    for_a_person: set[int]
