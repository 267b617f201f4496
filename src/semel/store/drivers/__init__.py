"""One package for each database, behind the interface in `store.database`.

Only `registry` imports them.
"""
