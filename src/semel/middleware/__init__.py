"""The idempotency middleware's door: each HTTP request with a key is a command.

`semel.web.idempotency` reads requests and writes responses. This package decides whether a request
gets to run, records what became of it, and forgets old keys.
"""
