"""Runs each contender in a fresh process, so that none inherits another's threads or heap."""

import contextlib
import importlib
import multiprocessing
import statistics
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

Figures = dict[str, float]

_spawning = multiprocessing.get_context("spawn")
_PATIENCE_SECONDS = 120


def _named(function: str) -> Any:
    module, _, name = function.partition(":")
    return getattr(importlib.import_module(module), name)


def _call(function: str, *args: Any) -> Any:
    return _named(function)(*args)


def fresh(function: str, *args: Any) -> Any:
    """The result of calling `module:function` in a new process."""
    with ProcessPoolExecutor(1, _spawning) as process:
        return process.submit(_call, function, *args).result()


def _hold(manager: str, pipe: Any, *args: Any) -> None:
    with _named(manager)(*args):
        pipe.send("ready")
        with contextlib.suppress(EOFError):
            pipe.recv()


@contextlib.contextmanager
def beside(manager: str, *args: Any) -> Iterator[None]:
    """Keep the context manager `module:function` entered in another process."""
    ours, theirs = _spawning.Pipe()
    process = _spawning.Process(target=_hold, args=(manager, theirs, *args))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield
    finally:
        ours.close()
        process.join(_PATIENCE_SECONDS)
        process.kill()


def medians(contenders: Mapping[str, Callable[[], Figures]], quick: bool) -> dict[str, Figures]:
    """Of three rounds. Contenders take turns, so that a slow spell does not fall on one alone."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(1 if quick else 3)]
    return {
        name: {what: statistics.median(one[name][what] for one in rounds) for what in first}
        for name, first in rounds[0].items()
    }
