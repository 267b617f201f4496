"""What the faces ask of a ledger: plain functions that take an engine and return typed values.

A face parses its input, calls one of these and renders the result. An operation owns its
transaction, and may join the kernel's tables with those of several doors.
"""
