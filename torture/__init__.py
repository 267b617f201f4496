"""Real workers under real faults, judged by what a separate target saw.

See docs/contributing/torture.md.
"""
