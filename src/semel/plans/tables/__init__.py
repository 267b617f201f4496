"""The tables that plans own, and all of their SQL."""
