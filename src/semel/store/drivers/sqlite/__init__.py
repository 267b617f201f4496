"""The driver for a ledger in one SQLite file."""
