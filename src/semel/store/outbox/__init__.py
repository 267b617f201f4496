"""Writing a command in a transaction that belongs to the caller, on the caller's connection."""
