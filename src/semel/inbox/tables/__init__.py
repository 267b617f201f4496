"""The tables that the inbox owns, and all of its SQL."""
