import asyncio
import json

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from tests.operations.shop import Shop


@pytest.fixture
def cli():
    """Runs `semel` on a thread, so that an app on the test's loop keeps working."""

    async def run(*args, url, status=0, **options):
        args = [*map(str, args), "--url", url]
        result = await asyncio.to_thread(
            CliRunner().invoke, main, args, catch_exceptions=False, **options
        )
        assert result.exit_code == status, result.output
        if "--json" in args:
            result.lines = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


@pytest.fixture
def shop(url):
    return Shop(semel.App("shop", url=url))
