"""Plans: their file format, their dry run, and the workflow that walks a run through its phases.

Every process loads what declares plans and what keeps their tables in step with the ledger. The
rest, which needs pydantic, loads when a plan is first used.
"""
