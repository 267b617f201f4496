import os

import pytest
from hypothesis import settings

import semel
from tests.support.ledgers import Ledgers
from tests.support.servers import PgBouncer, Postgres, memory_with_room

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Tests in these folders get a database with no tables, unless they take `app`.
_MAKE_THEIR_OWN_LEDGERS = {
    "cli",
    "django",
    "docs",
    "drivers",
    "fleet",
    "operations",
    "release",
    "simulation",
    "torture",
}


def pytest_configure():
    # No test cuts the power, and a disk's flushes would take a good part of the suite's time.
    if memory := memory_with_room():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(memory))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SEMEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    """Shared, so never stop it: a test that does makes its own `Postgres()`."""
    # Making and dropping tables on a disk would take longer than most tests do.
    with Postgres(under=memory_with_room(), max_wal_size="'256MB'") as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


@pytest.fixture(scope="session")
def postgres_ledgers(postgres):
    return Ledgers(postgres)


@pytest.fixture
def postgres_url(postgres, postgres_ledgers, request):
    is_bare = (
        request.path.parent.name in _MAKE_THEIR_OWN_LEDGERS and "app" not in request.fixturenames
    )
    if is_bare or request.node.get_closest_marker("no_ledger"):
        yield (url := postgres.new_database())
        postgres.recycle(url)
    else:
        yield (url := postgres_ledgers.take())
        postgres_ledgers.give_back(url)


@pytest.fixture
def pgbouncer_url(pgbouncer, postgres_url):
    return pgbouncer.url_for(postgres_url)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """An empty ledger on each store in turn."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def app(url):
    """Not yet open, so that the test can declare its actions first."""
    return semel.App("shop", url=url)
