"""Tools for testing your own actions, workflows and plans. None of them needs pytest."""

from semel.testing.clock import Clock
from semel.testing.contexts import context
from semel.testing.sandboxes import sandbox

__all__ = ["Clock", "context", "sandbox"]
