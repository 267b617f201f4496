import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from semel.cli import main


class Shell:
    """The command line, in a folder that holds shop.py."""

    def __init__(self):
        self.started = []

    def __call__(self, *words, status=0):
        """In this process, which is quicker."""
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def start(self, *words, **how):
        with open("output", "a") as output:
            how = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **how}
            process = subprocess.Popen([sys.executable, "-m", "semel", *words], **how)
        self.started.append(process)
        return process

    def run_words(self, action, accounts, *more):
        if accounts is not None:
            rows = "".join(f"{n},{account}\n" for n, account in enumerate(accounts, 1))
            Path("rows.csv").write_text(f"id,account\n{rows}")
        return "run", "shop.py", action, "rows.csv", "--key", "k/{id}", *more

    def run(self, action, accounts, *more, status=0):
        return self(*self.run_words(action, accounts, "--yes", *more), status=status)

    def call(self, action, key, *more, status=0):
        return self("call", "shop.py", action, "--key", key, *more, status=status)

    def commands(self, *filters):
        return [json.loads(line) for line in self("list", "--json", *filters).stdout.splitlines()]

    def lines(self, file="effects"):
        return Path(file).read_text().splitlines() if Path(file).exists() else []


@pytest.fixture
def shell(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shell = Shell()
    yield shell
    for name in ("shop", "_semel_app_shop"):
        sys.modules.pop(name, None)
    for process in shell.started:
        process.kill()
        process.wait()


@pytest.fixture
def either(shell, url, monkeypatch):
    """The same, on each store in turn."""
    monkeypatch.setenv("SEMEL_URL", url)
    return shell
