import pytest

from tests.plans.support import Clock


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)
