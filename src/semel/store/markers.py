"""Forwards to the door, until the last importers have moved."""

from semel.inbox.tables.markers import *  # noqa: F403
