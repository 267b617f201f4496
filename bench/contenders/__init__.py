"""Each module drives one library, and is imported only in a process of its own."""
