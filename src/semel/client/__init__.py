"""`semel.Client`, the Python client of `semel serve`."""
