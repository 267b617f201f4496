"""What plans must do when any process changes the ledger, with or without the app's code."""

from __future__ import annotations

from collections.abc import Callable
from types import MappingProxyType

from semel.core.errors import NotAllowed
from semel.core.record import Record
from semel.kernel import Extension, Tx
from semel.plans import format_4
from semel.plans.tables import runs

# In `Facts.door`: that a command is a step of a run, and why a command cannot be cancelled.
STEP, NOT_CANCELLABLE = "step", "kept"


class PlansExtension(Extension[None]):
    private_columns = MappingProxyType(
        {"semel_runs": ("reason", "steps_text", "events_text"), "semel_plan_log": ("words",)}
    )
    private_members = MappingProxyType({"steps_text": (runs.PROBLEMS,)})
    needs_a_person = MappingProxyType({"runs": runs.PAUSED})

    async def on_erase_below(
        self, tx: Tx, workflows: list[str], quotes: Callable[[str | None], bool]
    ) -> None:
        await runs.scrub(tx, workflows, quotes)

    async def on_older_rows(self, tx: Tx) -> None:
        await format_4.hand_over(tx)

    def check_retry(self, record: Record, *, corrected: bool) -> None:
        if corrected and STEP in record.facts.door:
            raise NotAllowed("a plan's step keeps the arguments that its cost was reserved for")

    def check_cancel(self, record: Record) -> None:
        if why := record.facts.door.get(NOT_CANCELLABLE):
            raise NotAllowed(f"{record.action} {record.key!r} cannot be cancelled: {why}")
