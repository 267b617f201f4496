"""Modules, which bundle declarations, and the manifest of all that an app declares."""
