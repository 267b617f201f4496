import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from semel.cli import main
from semel.cli.arguments import Arguments
from semel.cli.batch.layout import KeyTemplate
from semel.cli.batch.spool import Spool
from semel.cli.batch.validation import Validation
from semel.core.payload import plain
from semel.tabular.files import copy_of
from semel.tabular.locales import locale_named
from semel.tabular.parameters import sources_of
from semel.tabular.table import Reading
from tests.cli import shop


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


@pytest.fixture
def read(tmp_path):
    """Gives the keys and arguments that `semel run` finds in a file of this content."""

    def read(
        content, action=shop.pay, key="k/{employee_id}", *, columns=(), keep_last=False, **how
    ):
        path = tmp_path / "rows"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        spool, arguments = Spool(io.BytesIO()), Arguments(action._definition)
        sources = sources_of(columns, action.name, arguments.parameters)
        if "locale" in how:
            how["locale"] = locale_named(how["locale"])
        with copy_of(path) as copy:
            file = Validation(copy, Reading(**how), KeyTemplate(key, arguments), arguments, sources)
            file.fill(spool, keep_last=keep_last)
        read.unused, read.remarks = file.unused, file.remarks
        return [(r.key, plain(r.args.text)) for batch in spool.batches() for r in batch]

    return read
