"""Gives a middleware its runner in this process, across forks and until the process exits."""

from __future__ import annotations

import atexit
import os
import threading

from semel.kernel import Binding, ServiceKey
from semel.middleware.runner import Runner

_KEEPS = ServiceKey[set[float]]()
_lock = threading.Lock()
_in_use: set[Runners] = set()
_inherited: list[Runner] = []  # kept, because their finalisers would act on the parent's files


class Runners:
    def __init__(self, binding: Binding, keep_seconds: float) -> None:
        self._binding = binding
        # An app's middlewares share its keys, so none may prune what another still keeps.
        self._keeps = binding.registry.services.setdefault(_KEEPS, set())
        self._keeps.add(keep_seconds)
        self._by_url: dict[str, Runner] = {}  # the app may be reopened on another ledger
        self._url: str | None = None

    def current(self) -> Runner:
        """The runner on the app's ledger. It is made on first use, and so after any fork."""
        binding = self._binding
        engine = binding.engine
        url = engine.url if engine else self._url or binding.chosen_url(binding.last_url)
        self._url = url
        if (runner := self._by_url.get(url)) is None:
            with _lock:
                runner = self._by_url.get(url) or Runner(binding, url, lambda: max(self._keeps))
                self._by_url[url] = runner
                _in_use.add(self)
        return runner

    def close(self) -> None:
        """Give up the leases. A later request takes a new one."""
        with _lock:
            runners, self._by_url, self._url = self._by_url, {}, None
            _in_use.discard(self)
        for runner in runners.values():
            runner.close()

    def drop_inherited(self) -> None:
        """In a forked child, stop using the parent's connections without closing them."""
        for runner in self._by_url.values():
            runner.ledger.database.drop_inherited()
            _inherited.append(runner)
        self._by_url = {}


@atexit.register
def _close_all() -> None:
    for runners in list(_in_use):
        runners.close()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    while _in_use:
        _in_use.pop().drop_inherited()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
