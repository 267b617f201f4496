"""The console's routes."""

from starlette.routing import Route


def routes() -> list[Route]:
    return []
