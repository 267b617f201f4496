"""Settling doubts from a target's list of all that it did, such as a bank statement."""
