"""The driver for a ledger in PostgreSQL."""
