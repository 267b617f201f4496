"""Gives each of a project's tests an empty ledger, and lets handlers see the test's rows.

`TestCase` wraps a test in a transaction that it rolls back, so no other connection ever sees what
the test writes, and SQLite's test database is not even a file. So the ledger is a temporary file of
its own. What is submitted with `tx=` is written to it when the program's outermost `atomic` block
ends, and handlers borrow the test's connections.

Django has no hooks for the end of a test or of an inner block, so two of its classes are wrapped.
"""

from __future__ import annotations

import contextlib
import functools
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.test import SimpleTestCase
from django.utils.connection import ConnectionProxy

from semel.core.errors import InvalidInput
from semel.django import connections as attempts
from semel.django import settings
from semel.runtime.binding import Binding, for_every_binding
from semel.runtime.outbox import NOT_IN_A_TRANSACTION, POSTPONER, PostponedWrite
from semel.testing.host import StillHost

_LOOK_SECONDS = 0.01
_PATIENCE_SECONDS = 20.0

_bindings: list[Binding] = []
_shared: list[BaseDatabaseWrapper] = []  # the test thread's own connections
_folders: list[tempfile.TemporaryDirectory[str]] = []


@functools.cache
def _wrap_django() -> None:
    for_every_binding(_divert)
    attempts.around_an_attempt = _BorrowedConnections
    call, tear_down = SimpleTestCase.__call__, SimpleTestCase._post_teardown  # type: ignore[attr-defined]  # noqa: SLF001
    enter, leave = transaction.Atomic.__enter__, transaction.Atomic.__exit__

    def call_on_an_empty_ledger(test: SimpleTestCase, result: Any = None) -> None:
        _discard_ledger()  # which `setUpTestData` may have used
        call(test, result)

    def tear_down_with_ledger(test: SimpleTestCase) -> None:
        _discard_ledger()
        tear_down(test)

    def enter_alone(block: Any) -> None:
        with contextlib.ExitStack() as turn:
            if not block._from_testcase:  # noqa: SLF001
                turn.enter_context(_turns.turn())
            enter(block)
            _open_turns.held = [*getattr(_open_turns, "held", ()), turn.pop_all()]

    def leave_and_commit(block: Any, *exception: Any) -> None:
        with (
            _open_turns.held.pop() if getattr(_open_turns, "held", ()) else contextlib.nullcontext()
        ):
            leave(block, *exception)
            _commit_if_outermost(transaction.get_connection(block.using))

    for owner, name, wrapper in (
        (SimpleTestCase, "__call__", call_on_an_empty_ledger),
        (SimpleTestCase, "_post_teardown", tear_down_with_ledger),
        (transaction.Atomic, "__enter__", enter_alone),
        (transaction.Atomic, "__exit__", leave_and_commit),
    ):
        setattr(owner, name, wrapper)


def begin() -> None:
    """It may be called again at any time, from any thread."""
    _wrap_django()
    if not _shared and threading.current_thread() is threading.main_thread():
        _shared.extend(connections.all())
        for connection in _shared:
            connection.inc_thread_sharing()
            connection.execute_wrappers.insert(0, _execute_in_turn)


# The ledger.


def _divert(binding: Binding) -> None:
    _bindings.append(binding)
    binding.diverted_url = lambda: None if isinstance(binding.host, StillHost) else _ledger_url()
    binding.registry.services[POSTPONER] = _postponed_in


def _ledger_url() -> str:
    if not _folders:
        _folders.append(tempfile.TemporaryDirectory(prefix="semel-test-"))
    return f"sqlite:///{_folders[0].name}/ledger.db"


def _discard_ledger() -> None:
    forgotten = [binding.forget_ledger(_ledger_url()) for binding in _bindings if _folders]
    if _folders and all(forgotten):
        _folders.pop().cleanup()


# `tx=`.


class _Postponed:
    """Django forgets what was given to `on_commit` when its block is rolled back."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection = connection

    def writes(self) -> list[PostponedWrite]:
        return [
            each for _, each, *_ in self._connection.run_on_commit if type(each) is PostponedWrite
        ]

    def add(self, write: PostponedWrite) -> None:
        self._connection.on_commit(write)


def _postponed_in(given: object) -> _Postponed | None:
    if not isinstance(given, ConnectionProxy | BaseDatabaseWrapper):
        return None
    connection = connections[given.alias]
    connection.validate_no_broken_transaction()
    if connection.alias != settings.alias():
        raise InvalidInput(
            f"tx= is a transaction on the database {connection.alias!r}, but the ledger is in "
            f"{settings.alias()!r}; they must be the same database"
        )
    if not _in_own_block(connection):
        raise InvalidInput(NOT_IN_A_TRANSACTION)
    return _Postponed(connection)


def _in_own_block(connection: Any) -> bool:
    return not all(block._from_testcase for block in connection.atomic_blocks)  # noqa: SLF001


def _commit_if_outermost(connection: BaseDatabaseWrapper) -> None:
    if _in_own_block(connection):
        return
    writes, callbacks = _Postponed(connection).writes(), connection.run_on_commit
    callbacks[:] = [entry for entry in callbacks if entry[1] not in writes]
    for write in writes if not connection.needs_rollback else ():
        write()


# Sharing the test's connections.


class _Turns:
    """One thread at a time uses the connections, so that no block rolls back another's writes."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._while_the_test_waits = threading.RLock()
        self._test_has_it = 0

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        lock, is_test = self._acquire(), threading.current_thread() is threading.main_thread()
        self._test_has_it += is_test
        try:
            yield
        finally:
            self._test_has_it -= is_test
            lock.release()

    def _acquire(self) -> Any:
        for _ in range(round(_PATIENCE_SECONDS / _LOOK_SECONDS)):
            if self._lock.acquire(timeout=_LOOK_SECONDS):
                return self._lock
            # A view may run a command inside its own block, and wait for it.
            if self._test_has_it and _test_waits() and self._while_the_test_waits.acquire(False):
                return self._while_the_test_waits
        raise InvalidInput(
            "in a test, handlers share one database connection with it, and an atomic() block has "
            f"held it for {_PATIENCE_SECONDS:g} s; end the block before you move the clock"
        )


def _test_waits() -> bool:
    hosts = [binding.host for binding in _bindings if isinstance(binding.host, StillHost)]
    return any(wait.attempt is None for host in hosts for wait in list(host.waits))


_turns = _Turns()
_open_turns = threading.local()


def _execute_in_turn(execute: Callable[..., Any], *args: Any) -> Any:
    with _turns.turn():
        return execute(*args)


class _BorrowedConnections(attempts.FreshConnections):
    def __enter__(self) -> None:
        for connection in _shared:
            connections[connection.alias] = connection

    def __exit__(self, *exception: object) -> None:
        self._end_thread()

    async def __aenter__(self) -> None:
        await super().__aenter__()
        await sync_to_async(self.__enter__)()

    def _end_thread(self) -> None:
        for connection in (
            _shared if threading.current_thread() is not threading.main_thread() else ()
        ):
            del connections[connection.alias]
