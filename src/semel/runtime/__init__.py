"""Actions, their context, the worker, recovery and shutdown."""
