"""pytest, run as a user would run it, on small projects outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs" / "guides" / "testing.md").read_text()
EXAMPLES = "\n\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))

BYSTANDER = """
import sys

def test_semel_is_not_loaded(request):
    assert request.config.pluginmanager.has_plugin("semel")
    assert "semel" not in sys.modules

def test_with_no_app(semel_clock): ...
"""

ASYNC_TESTS = """
import asyncio, unittest, pytest, semel

app = semel.App("shop")

@app.action
async def which_loop(ctx) -> int:
    return id(asyncio.get_running_loop())

@pytest.fixture
def semel_app():
    return app

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.fixture
def submitted(semel_clock):
    command = which_loop.once("early", delay="1h").submit_sync()
    with pytest.raises(semel.InvalidInput, match="may submit commands but not wait"):
        app.sync.wait(command.id)
    return command

@pytest.mark.asyncio
class TestInAClass:
    @pytest.mark.parametrize("twice", [1, 2])
    async def test_asyncio(self, semel_clock, submitted, twice):
        assert not submitted.replayed
        await semel_clock.advance("1h")
        assert (await app.command(submitted.id)).result == id(asyncio.get_running_loop())

@pytest.mark.anyio
async def test_anyio(semel_clock):
    assert await which_loop.once("a", delay="1d").run() == id(asyncio.get_running_loop())

@pytest.mark.usefixtures("semel_clock")
class TestUnittest(unittest.IsolatedAsyncioTestCase):
    async def test_it(self):
        assert await which_loop.once("a", delay="1d").run()
"""


def run_pytest(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    # The other plugins here take seconds to load.
    plugins = ["--disable-plugin-autoload", "-p", "semel", "-p", "asyncio", "-p", "anyio"]
    (folder / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function")
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", *plugins]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not list(folder.glob("*.db"))
    return done.stdout + done.stderr


def test_a_project_that_does_not_use_semel_never_loads_it(tmp_path):
    output = run_pytest(tmp_path, test_other=BYSTANDER)
    assert "1 passed, 1 error" in output
    assert "def semel_app():" in output


def steady(text):
    """Without pytest's margin, and what differs from run to run."""
    return " ".join(re.sub(r"(?m)^E |crash-\w+|\w+\.py:\d+", "", text).split())


def test_the_manuals_examples_its_report_and_every_kind_of_async_test(tmp_path):
    examples = EXAMPLES.replace("async def test_", "@pytest.mark.asyncio\nasync def test_")
    wrong = examples.replace("@app.action", "@app.action(idempotent=True)")
    wrong = wrong.partition("@pytest.fixture\ndef semel_app")[0]
    output = run_pytest(tmp_path, test_shop=examples, test_wrong=wrong, test_async=ASYNC_TESTS)
    assert "1 failed, 9 passed in" in output and "FAILED test_wrong.py" in output, output
    assert steady(re.search(r"```text\n(.*?)```", MANUAL, re.DOTALL)[1]) in steady(output)
    assert "crashes.py" not in output
