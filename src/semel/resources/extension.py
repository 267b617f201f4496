"""What resources must do when any process changes the ledger, with or without the app's code."""

from __future__ import annotations

from types import MappingProxyType

from semel.core.record import Record
from semel.kernel import Extension, Tx
from semel.plans.declarations import REVERT_PREFIX
from semel.plans.tables import runs
from semel.resources import tables


class ResourcesExtension(Extension[None]):
    private_columns = MappingProxyType({"semel_resources": ("payload",)})
    needs_a_person = MappingProxyType({"reverts": tables.WITH_FAILED_REVERT})
    shows_doubts_of = (REVERT_PREFIX,)  # each is shown with its resource

    async def on_new_token(self, tx: Tx, record: Record) -> None:
        # What it tracked was never put up, and a new token or new arguments may give another ref.
        await tables.delete_of_command(tx, record.id)

    async def on_erase(self, tx: Tx, commands: list[str]) -> None:
        await tables.drop_payloads_of_gone(tx, commands)

    async def on_prune(self, tx: Tx, commands: list[str], *, forget: bool) -> None:
        # A run is pruned with its teardown, and its resources with it.
        if pruned := await runs.prune(tx, commands, forget=forget):
            await tables.prune_of_runs(tx, pruned, forget=forget)
        await tables.delete_never_created(tx, commands)
