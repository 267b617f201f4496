"""Forwards to the door, until the last importers have moved."""

from semel.plans.tables.runs import *  # noqa: F403
