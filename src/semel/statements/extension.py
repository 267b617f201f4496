"""What findings need when any process changes the ledger, with or without the app's code."""

from types import MappingProxyType

from semel.kernel import Extension, Tx
from semel.statements import tables


class StatementsExtension(Extension[None]):
    needs_a_person = MappingProxyType({"findings": tables.OPEN})

    async def on_prune(self, tx: Tx, commands: list[str], *, forget: bool) -> None:
        await tables.drop_dismissed_words(tx, commands)
