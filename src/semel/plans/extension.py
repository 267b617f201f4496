"""What plans must do when any process changes the ledger, with or without the app's code."""

from __future__ import annotations

from types import MappingProxyType

from semel.core.errors import NotAllowed
from semel.core.intake import Draft
from semel.core.record import Record
from semel.kernel import Extension, Tx
from semel.plans import allowance
from semel.plans.declarations import REVERT_PREFIX
from semel.plans.tables import plans, resources, runs

# In `Facts.door`: that a command is a step of a run, and why a command cannot be cancelled.
STEP, NOT_CANCELLABLE = "step", "kept"


class PlansExtension(Extension[None]):
    needs_a_person = MappingProxyType(
        {"runs": runs.PAUSED, "reverts": resources.WITH_FAILED_REVERT}
    )
    shows_doubts_of = (REVERT_PREFIX,)  # each is shown with its resource

    def on_accept_child(self, workflow: Record, child: Draft) -> str | None:
        return allowance.charge(workflow, child)

    async def on_new_token(self, tx: Tx, record: Record) -> None:
        # What it tracked was never put up, and a new token or new arguments may give another ref.
        await resources.delete_of_command(tx, record.id)

    async def caps_budgets_of(self, tx: Tx, app: str) -> bool:
        return bool(await plans.find(tx, app))

    async def on_prune(self, tx: Tx, commands: list[str], *, forget: bool) -> None:
        await runs.prune(tx, commands, forget=forget)

    async def on_older_rows(self, tx: Tx) -> None:
        await plans.hand_over_schedules(tx)

    def check_retry(self, record: Record, *, corrected: bool) -> None:
        if corrected and STEP in record.facts.door:
            raise NotAllowed("a plan's step keeps the arguments that its cost was reserved for")

    def check_cancel(self, record: Record) -> None:
        if why := record.facts.door.get(NOT_CANCELLABLE):
            raise NotAllowed(f"{record.action} {record.key!r} cannot be cancelled: {why}")
