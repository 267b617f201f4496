"""The writes that share a commit. Each can be applied again after a commit whose answer is lost."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from semel.core.attempts import AttemptResult
from semel.core.budgets import Price
from semel.core.flow import Limit
from semel.core.intake import Draft
from semel.core.record import Record
from semel.core.terms import Terms
from semel.store.marks import OwnMark
from semel.store.policy import Policy


class Op:
    """`done` is called on `loop` once the op is on disk, or has failed with `error`."""

    # Every command makes two ops. Python reads a slot much faster than a default on the class.
    __slots__ = (
        *("about", "caller", "done", "error", "give_up_at", "loop"),
        *("persistent", "size", "tried_at", "unsure"),
    )
    about: Any  # for `done`, which then needs no closure
    give_up_at: float
    tried_at: float  # by the monotonic clock, just before the database's clock was read
    loop: asyncio.AbstractEventLoop
    done: Callable[[Any], object]

    def __init__(self, size: int = 0, persistent: bool = False) -> None:
        self.size = size  # roughly, in bytes
        self.persistent = persistent  # never given up while the ledger is open
        self.error: Exception | None = None
        self.unsure = False  # an earlier try may have been committed
        # If a persistent op is unanswered at `give_up_at`, this gets an error and the op goes on.
        self.caller: asyncio.Future[Any] | None = None

    def may_have_committed(self) -> None:
        self.unsure = True


class Accept(Op):
    """Accept a command. With a `worker`, begin it in the same write if it may start at once."""

    __slots__ = ("draft", "only_if", "record", "worker")

    def __init__(self, draft: Draft, worker: str | None = None) -> None:
        Op.__init__(self, len(draft.args.text))
        self.draft = draft
        self.worker = worker
        self.only_if: Callable[[Policy], bool] | None = None  # asked in the accepting transaction
        self.record: Record | None = None  # None if the parent's pass is over, or `only_if` said no

    def may_have_committed(self) -> None:
        self.unsure = True
        # It may have been begun, and only this process knows that its handler never started. So
        # the op is tried until the ledger answers.
        self.persistent = self.worker is not None


class Finish(Op):
    """A handler's report on its attempt. `record` is as begun, and afterwards as it stands."""

    __slots__ = ("attempt_id", "awaited_here", "news", "record")

    def __init__(
        self, record: Record, attempt_id: str, news: AttemptResult, awaited_here: bool
    ) -> None:
        Op.__init__(self, len(news.result.text) if news.result else 0, True)
        self.record = record
        self.attempt_id = attempt_id
        self.news = news
        self.awaited_here = awaited_here


class Change(Op):
    """Call `apply(record, now)` on a locked command. `others` are locked too, and in `found`."""

    record: Record | None = None  # None if there is no such command
    answer: Any = None
    then: Callable[[Any, Record], Awaitable[object]] | None = None  # next, with the `Session`

    def __init__(
        self,
        command: str,
        apply: Callable[[Record, float], Any],
        *,
        others: Sequence[str] = (),
        persistent: bool = False,
    ) -> None:
        super().__init__(persistent=persistent)
        self.command = command
        self.apply = apply
        self.others = others
        self.found: list[Record] = []


class Grouped(Op):
    """An op with tables of its own. All of one class that share a commit are applied together."""

    @classmethod
    async def apply(cls, session: Any, ops: Sequence[Any]) -> None:
        raise NotImplementedError


class Want(NamedTuple):
    action: str
    most: int
    terms: Terms
    decode: Callable[[str], dict[str, Any]]
    priorities: Sequence[int] = (0,)  # only these, in this order
    limits: Sequence[Limit] = ()
    limit_key: Callable[[dict[str, Any]], str] | None = None
    has_queues: bool = False  # whether `per` limits may be holding some of its commands back
    served_at: float = 0.0  # when this worker last began one that came from no queue
    keys: list[str] | None = None  # if given, only the commands with these keys
    price: Callable[[Record], Price] | None = None  # if the action declares a cost
    approve_when: Callable[[dict[str, Any]], bool] | None = None


class Claim(Op):
    """Begin due commands, for which the worker has slots ready."""

    # Autocommit reads due commands without a lock, so a rival may begin them first. It is worth a
    # try if few are likely to be due, or if no such read of a backlog has been wasted lately.
    expects_few = False
    expects_no_rival = False
    wasted_a_read = False
    marks: OwnMark | None = None  # set by the ledger

    def __init__(self, app: str, worker: str, attempt_id: str, wants: Sequence[Want]) -> None:
        super().__init__()
        self.app = app
        self.worker = worker
        self.attempt_id = attempt_id
        self.wants = wants
        self.begun: list[tuple[Record, dict[str, Any]]] = []
        self.maybe_begun: list[tuple[Record, dict[str, Any]]] = []
        self.undecodable: list[Record] = []
        self.served_at: dict[str, float] = {}  # by action, for its next `Want`
        self.has_more: set[str] = set()  # actions that may have more due, though they began fewer
        # By the name of a limit, or as `core/flow.py` names others: seconds to wait, if known.
        self.throttled: dict[str, float | None] = {}

    def may_have_committed(self) -> None:
        self.unsure = self.persistent = True
        self.maybe_begun = self.begun or self.maybe_begun
