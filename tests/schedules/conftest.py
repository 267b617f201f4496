import pytest

from tests.plans.support import Clock


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def url(request):
    """SQLite, unless the test is marked `on_both_stores`. Those cover all of the SQL."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")
