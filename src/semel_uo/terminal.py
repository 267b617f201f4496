"""What the module's programs print."""


def show(line: str) -> None:
    """One line, in which a plan's text cannot steer the terminal or pose as another line."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), flush=True)
