"""The store drivers."""
