"""Forwards to the door, until the last importers have moved."""

from semel.inbox.tables.peers import *  # noqa: F403
