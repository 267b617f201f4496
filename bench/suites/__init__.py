"""Each module here is a suite, with a function `run(quick: bool) -> None`."""
