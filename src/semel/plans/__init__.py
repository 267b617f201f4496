"""Plans: unattended runs with budgets, and a ledger of what must be taken down.

Every process loads what declares plans and what keeps their tables in step with the ledger. The
rest, which needs pydantic, loads when a plan is first used.
"""
