import pytest

from semel.runtime import idling
from tests.workflows.support import Bank


@pytest.fixture(autouse=True)
def _short_patience(monkeypatch):
    """How long a pass idles before it is parked is real time, which these tests need not spend."""
    monkeypatch.setattr(idling, "BRANCH_SECONDS", 0.02)
    monkeypatch.setattr(idling, "LOOK_SECONDS", 0.1)


@pytest.fixture
def bank(app):
    return Bank(app)
