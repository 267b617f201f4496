"""Callbacks by which a door keeps its own tables in step with the ledger.

Each one runs inside the transaction that it is told about, so the door's rows and the command's
commit together or not at all. A transaction may be rolled back and run again, so a callback must
have no effect outside it.

Extensions belong to the process and not to an app, because tools such as `semel prune` change a
ledger without loading any app's code.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from semel.core.record import ORIGIN_KEYS, Record
from semel.host import Host
from semel.store.database import Tx

Part = TypeVar("Part")


class Transaction(Protocol):
    """As much of a `Session` as a callback may use."""

    tx: Tx
    now: float
    host: Host

    async def insert(self, records: Sequence[Record]) -> list[Record]: ...


class Extension(Generic[Part]):
    """A door overrides the callbacks that it needs. `Part` is what `load_policy` returns."""

    # Beginnings of action names that users may not take. "semel." is reserved for every door.
    action_prefixes: tuple[str, ...] = ()
    # Beginnings of the names of actions that only their callers can run, so no worker begins them.
    in_place_prefixes: tuple[str, ...] = ()
    # Beginnings of the names of actions that do the app's work, and so are listed with its own.
    apps_work_prefixes: tuple[str, ...] = ()
    # A command that has this key in `Facts.door` has it in the column `origin` too, for SQL.
    origin_key: str | None = None
    # What waits for a person, by kind: each an SQL clause "FROM ... WHERE ..." that takes the app.
    needs_a_person: Mapping[str, str] = {}
    # Beginnings of the names of actions whose doubts are among those, and so are not listed twice.
    shows_doubts_of: tuple[str, ...] = ()
    # Tables that describe this one installation, and so are left out of a snapshot.
    local_tables: tuple[str, ...] = ()
    # Tables with a column `command`, whose rows `on_prune` must drop even if that has no payload.
    payload_tables: tuple[str, ...] = ()
    # By table, the columns that may hold users' data or the text of errors, and so are encrypted.
    private_columns: Mapping[str, Collection[str]] = {}
    # By column, for those of them that hold a JSON object: the only members to encrypt.
    private_members: Mapping[str, tuple[str, ...]] = {}

    async def load_policy(self, tx: Tx) -> Part | None:
        """Read what every writer must know. It is cached until `mark_policy_changed` is called."""
        return None

    def watches(self, part: Part) -> bool:
        """Whether to call `on_state_change`, which keeps commands off the fastest statements."""
        return False

    async def on_state_change(
        self, transaction: Transaction, part: Part, records: Sequence[Record]
    ) -> None:
        """These commands were accepted or changed state. Only those with `Facts.door` are given.

        A change to `running` may go untold, as workers begin most commands with one statement.
        """

    async def on_new_token(self, tx: Tx, record: Record) -> None:
        """A retry gave the command a new token, so nothing was done under its former one."""

    async def on_prune(self, tx: Tx, commands: list[str], *, forget: bool) -> None:
        """These commands are about to lose their payloads, or with `forget` their whole rows."""

    async def on_older_rows(self, tx: Tx) -> None:
        """A migration or an import may have brought rows of an older format. It may be repeated."""

    async def on_erase(self, tx: Tx, commands: list[str]) -> None:
        """After `on_prune`: nothing that these commands were given or told may be left."""

    async def on_erase_below(
        self, tx: Tx, workflows: list[str], quotes: Callable[[str | None], bool]
    ) -> None:
        """Steps of these workflows are being erased, and so must be any text that `quotes` them."""

    async def on_restore(self, transaction: Transaction, actor: str) -> list[str]:
        """The ledger may have lost commits. Returns what the operator should be told."""
        return []

    async def caps_budgets_of(self, tx: Tx, app: str) -> bool:
        """Whether it gives this app's commands scoped caps, so that a budget needs none itself."""
        return False

    def check_retry(self, record: Record, *, corrected: bool) -> None:
        """Raise `NotAllowed` to refuse a person's retry, with or without new arguments."""

    def check_cancel(self, record: Record) -> None:
        """Raise `NotAllowed` to refuse a person's cancel."""


EXTENSIONS: list[Extension[Any]] = []
_in_place: tuple[str, ...] = ()


def runs_in_place(action: str) -> bool:
    return action.startswith(_in_place)


def add_extension(extension: Extension[Any]) -> None:
    """Call it once, before any ledger is opened."""
    global _in_place
    EXTENSIONS.append(extension)
    _in_place += extension.in_place_prefixes
    if extension.origin_key:
        ORIGIN_KEYS.append(extension.origin_key)
