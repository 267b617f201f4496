"""`python -m semel_uo`"""

import asyncio

import click

import semel
from semel_uo import installing
from semel_uo.terminal import show


@click.group()
def main() -> None:
    """Set up a ServUO shard for semel."""


@main.command()
@click.argument("folder")
def install(folder: str) -> None:
    """Copy the bridge and the plugin into the Scripts of the ServUO in FOLDER."""
    try:
        for line in installing.install(folder):
            show(line)
    except semel.InvalidInput as error:
        raise click.ClickException(str(error)) from None
    show("Restart the shard, then check it with: python -m semel_uo walk")


@main.command()
@click.option(
    "--spawn",
    "spot",
    type=(str, int, int),
    metavar="FACET X Y",
    help="Also spawn a rabbit at this spot, and remove it.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 3_600),
    default=30,
    show_default=True,
    help="How many seconds each check may take.",
)
def walk(spot: tuple[str, int, int] | None, timeout: int) -> None:
    """Check a running shard through the sidecar at $SEMEL_LINK_URL. Exits 1 if a check fails.

    It puts up a crier's line and an article for a moment, and takes them down.
    """
    try:
        from semel_uo import walking
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"the walk needs {error.name}; install semel's uo extra"
        ) from None
    try:
        all_passed = asyncio.run(walking.walk(spot, timeout))
    except semel.InvalidInput as error:
        raise click.ClickException(str(error)) from None
    raise SystemExit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
