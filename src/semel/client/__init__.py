"""The Python client of `semel serve`."""

from semel.client.client import Client

__all__ = ["Client"]
