"""Runs the real worker and the real SQLite store from one seed.

See docs/contributing/simulator.md.
"""
