"""The command, its identity and the one rule. Nothing here does I/O or reads a clock."""
