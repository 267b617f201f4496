"""Forwards to the door, until the last importers have moved."""

from semel.plans.tables.plans import *  # noqa: F403
