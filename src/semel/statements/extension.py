"""What findings need when any process changes the ledger, with or without the app's code."""

from types import MappingProxyType

from semel.kernel import Extension, Tx
from semel.statements import tables


class StatementsExtension(Extension[None]):
    needs_a_person = MappingProxyType({"findings": tables.OPEN})
    private_columns = MappingProxyType({"semel_findings": ("words", "note")})

    async def on_erase(self, tx: Tx, commands: list[str]) -> None:
        await tables.erase(tx, commands)

    async def on_prune(self, tx: Tx, commands: list[str], *, forget: bool) -> None:
        await tables.drop_words(tx, commands)
