"""The kernel's tables and their SQL: migrations, group commit, and a driver for each database."""
