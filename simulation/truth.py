"""What really became of each command: kept outside the ledger, and lost in no crash."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from simulation.process import Process
from simulation.scenario import Kind

BY_HAND = " by hand"  # ends the result that a person gives, so that it differs from the handler's


@dataclass(eq=False)
class Try:
    """One call of an action's handler."""

    story: Story
    kind: Kind
    process: Process
    number: int
    token: str
    actor: str | None
    amount: int
    deadline: float
    sent: bool = False  # its effect was started
    did_nothing: bool = False  # the target told it so
    returned: bool = False
    exited_at: float = math.inf
    in_flight: bool = False

    def __str__(self) -> str:
        return f"{self.story} attempt {self.number}"

    @property
    def began_at(self) -> float:
        return self.deadline - self.kind.timeout

    @property
    def alive(self) -> bool:
        return self.process.alive and self.exited_at == math.inf

    @property
    def known_alive(self) -> bool:
        """Its handler runs, and the ledger has never had a reason to think otherwise."""
        return self.alive and not self.process.lapsed_since(self.began_at)

    def may_be_resent(self, later: Try) -> bool:
        """Whether its action resends, and has first asked the check that it may have."""
        asked = any(self.number <= about < later.number for about in self.story.asked_about)
        return self.kind.resend and self.token == later.token and (asked or not self.kind.trust)

    def cleared_by_check(self, before: float = math.inf) -> bool:
        """Whether, before that attempt, its check said no when it had waited long enough."""
        gone_at = min(self.exited_at, self.process.died_at)
        if self.process.lapsed_since(self.began_at):
            gone_at = min(gone_at, self.deadline)
        return any(
            self.number <= about < before and asked_at >= gone_at + (self.kind.trust or 0) - 1e-5
            for about, asked_at in self.story.noes
        )


@dataclass(eq=False)
class Order:
    """A person's decision, from just before it is sent until it is certainly refused.

    It was made after attempt `earliest` had begun, and before any after `latest`.
    """

    what: str  # absent, force, retry, correct, approve or undo
    args: str  # as the person saw them
    earliest: int
    latest: float
    who: str | None = None
    amount: int | None = None  # that a correction gives; no two give the same
    retries: bool = False  # an "absent" that is a retry as well


@dataclass(eq=False)
class Story:
    action: str
    key: str
    tries: list[Try] = field(default_factory=list)
    effects: list[tuple[Try, str]] = field(default_factory=list)  # each with its receipt
    noes: list[tuple[int, float]] = field(default_factory=list)  # by its check: attempt, when asked
    asked_about: set[int] = field(default_factory=set)  # attempts, whatever its check answered
    orders: list[Order] = field(default_factory=list)
    states: list[str] = field(default_factory=list)  # as seen on disk, in order
    arguments: list[str] = field(default_factory=list)
    begun_at: dict[int, float] = field(default_factory=dict)  # when each begin was seen on disk
    entered: set[int] = field(default_factory=set)  # attempts whose entry was seen on disk

    def __str__(self) -> str:
        return f"{self.action} {self.key!r}"

    def count(self, *whats: str) -> int:
        return sum(o.what in whats or (o.retries and "retry" in whats) for o in self.orders)

    def ruled_out(self, number: int) -> bool:
        """Whether a person said that this attempt did not happen, rightly or not."""
        return any(o.what == "absent" and number <= o.latest for o in self.orders)

    def ordered_again(self, earlier: int, later: int) -> bool:
        """Whether a person, between these two attempts, took the risk of the earlier one."""
        return any(
            order.what in ("absent", "force") and earlier <= order.latest and order.earliest < later
            for order in self.orders
        )

    @property
    def undisputed_effects(self) -> list[Try]:
        return [attempt for attempt, _ in self.effects if not self.ruled_out(attempt.number)]

    @property
    def may_yet_act(self) -> bool:
        return any(attempt.alive or attempt.in_flight for attempt in self.tries)
