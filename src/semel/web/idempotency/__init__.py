"""The receiving half of the promise: each request with an `Idempotency-Key` is a command.

requests    which command a request is, and what a repeat must match
responses   responses as they are stored and replayed, and the problems given instead
outcomes    what a handler's ending proves, and what a command's state means for a request
recording   a handler's response, held back until its outcome is on disk
admission        one process's lease, and its two writes for each request
sweeping    forgetting old keys
door        the options, and the admission that this process uses
asgi, wsgi  the two ways of calling a handler
"""
