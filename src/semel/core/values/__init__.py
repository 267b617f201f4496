"""How a value gets through the ledger unchanged. These modules load pydantic."""
