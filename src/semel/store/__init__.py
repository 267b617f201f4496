"""The only SQL: one interface, two databases, migrations and group commit."""
