import asyncio
import json

import pytest
from click.testing import CliRunner

from semel.cli import main
from tests.server.conftest import served  # noqa: F401


@pytest.fixture
def cli(url):
    """The command line, which has none of the app's code."""

    async def invoke(*words, status=0):
        words = [*words, "--url", url]
        result = await asyncio.to_thread(CliRunner().invoke, main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words and not status else result.output

    return invoke


@pytest.fixture
def prune(cli):
    return lambda: cli("prune", "--older-than=0")
