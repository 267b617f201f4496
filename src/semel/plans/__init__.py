"""Plans: unattended runs with budgets, and a ledger of what must be taken down.

Every app loads `door`, `declarations` and `module`. The rest loads when a plan is first used.
"""
