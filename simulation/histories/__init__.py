"""Seeded histories of ordinary use, told to semel through its public surface alone."""
