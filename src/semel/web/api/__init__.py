"""The HTTP API: one router a file, behind admission and bearer tokens."""
