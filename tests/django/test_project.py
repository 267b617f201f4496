"""A Django project, run by its own tools, on both databases."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

import semel


@pytest.fixture
def python(url, tmp_path):
    """Starts Python in a copy of the project, whose database is the one at `url`."""
    project = shutil.copytree(Path(__file__).with_name("project"), tmp_path / "project")
    parts = urlsplit(url)
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": parts.path[1:]}
    if parts.scheme != "sqlite":
        database |= {"ENGINE": "django.db.backends.postgresql", "USER": parts.username}
        database |= {"HOST": parts.hostname, "PORT": parts.port, "CONN_MAX_AGE": None}
        database |= {"CONN_HEALTH_CHECKS": True, "OPTIONS": {"connect_timeout": 60}}
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    environment |= {"DATABASE": json.dumps(database), "DJANGO_SETTINGS_MODULE": "settings"}
    started = []

    def start(*words, **more):
        how = {"cwd": project, "env": environment | more, "text": True, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen([sys.executable, "-m", *words], stdout=-1, **how))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
    assert not list(project.glob("*.db"))


def output_of(process, status=0):
    output = process.communicate()[0]
    assert process.returncode == status, output
    return output


def test_djangos_runner(python):
    # A developer's shell may name the real ledger.
    run = python("django", "test", "shop.tests", "--noinput", SEMEL_URL="sqlite:///real.db")
    assert "Ran 18 tests" in output_of(run)


def test_pytest_django(python):
    plugins = "--disable-plugin-autoload", "-p", "semel", "-p", "django"
    assert "8 passed" in output_of(python("pytest", "-q", *plugins, "shop/test_with_pytest.py"))


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_command_line(python):
    assert "there is no ledger at" in output_of(python("django", "semel", "list"), status=2)
    output_of(python("django", "semel", "call", "shop.effects", "ship", "--key", "k", "order=1"), 3)
    listed = python("django", "semel", "list", "--json", "--settings", "settings")
    assert json.loads(output_of(listed))["state"] == "in_doubt"


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_handlers_recover_from_a_dropped_connection(python, url):
    python("django", "semel", "worker", "shop.effects")
    app = semel.App("shop", url=url)

    async def declared(ctx) -> int: ...

    actions = [app.action(name=name)(declared) for name in ("backend", "async_backend")]
    async with app.open(work=False):
        for action in actions:
            for key in "abc":
                backend = await action.once(key, wait=60).run()
                with psycopg.connect(url, autocommit=True) as connection:
                    connection.execute("SELECT pg_terminate_backend(%s)", [backend])
