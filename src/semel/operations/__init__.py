"""Looking after a deployment: its workers, its health, its snapshots and its size."""
