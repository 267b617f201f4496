"""The idempotency middleware's HTTP half. `semel.middleware` keeps its requests in the ledger.

options     the options, and the refusals that follow from them
requests    a command's key and arguments, derived from a request
responses   responses as they are stored and replayed, and the problems given instead
outcomes    what a handler's ending proves, and what a command's state means for a request
admission   the write before the handler is called, and the write after it
recording   a handler's response, held back until its outcome is on disk
asgi, wsgi  the two ways of calling a handler
"""
