import pytest

from tests.agents.frameworks import FRAMEWORKS


@pytest.fixture(params=FRAMEWORKS)
def framework(request, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    return FRAMEWORKS[request.param]
