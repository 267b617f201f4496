"""Tools for testing your own actions, workflows and plans. None of them needs pytest."""

from semel.testing.clock import Clock
from semel.testing.contexts import context
from semel.testing.crashes import CrashReport, crash_test, crash_test_sync
from semel.testing.sandboxes import sandbox

__all__ = ["Clock", "CrashReport", "context", "crash_test", "crash_test_sync", "sandbox"]
