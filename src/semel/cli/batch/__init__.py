"""`semel run`: read a file, validate it, compare it with the ledger, run it and report."""
