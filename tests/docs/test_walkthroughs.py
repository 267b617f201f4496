"""Follows the manual's instructions, with the words taken from its pages."""

import configparser
import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from tests.docs.pages import ROOT, block_with, prose, shell_lines
from tests.support.waiting import eventually_sync

# Each file under examples/, and the test that runs it.
EXAMPLES = {
    "alerts.yml": "observe/test_metrics.py",
    "checkout.py": "undo/test_example.py",
    "durable_proxy.py": "connectors/test_proxy_example.py",
    "friday-sale.yaml": "plans/test_faces.py",
    "payouts.csv": "cli/test_processes.py",
    "payouts.py": "cli/test_processes.py",
    "sale.py": "plans/test_faces.py",
    "siege.py": "uo/test_surface.py",
    "siege.yaml": "uo/test_siege.py",
    "siege_rehearsal.py": "uo/test_siege.py",
    "telegram_bot.py": "inbox/test_bot.py",
    "voucher_door.py": "conformance/test_example_door.py",
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def typed(line, **placeholders):
    _, *words = (placeholders.get(word, word) for word in shlex.split(line, comments=True))
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@contextlib.contextmanager
def running(words):
    """Yields a function that gives what the process has printed. It must stop with status 0."""
    with open("output", "w") as output:
        command = [sys.executable, "-m", "semel", *words]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        yield Path("output").read_text
    finally:
        process.terminate()
        process.wait()
    assert process.returncode == 0, Path("output").read_text()


def test_every_example_has_a_test():
    assert {p.name for p in (ROOT / "examples").iterdir() if p.is_file()} == set(EXAMPLES)
    for example, test in EXAMPLES.items():
        assert example in (ROOT / "tests" / test).read_text(), example


def test_the_sale():
    lines = shell_lines(block_with("plans.md", "semel plan publish", "sh"))
    *prepare, start, worker, emit, show = lines
    for line in prepare:
        typed(line)
    run = typed(start).split()[0]
    emails = Path("shop/emails.txt")
    with running(shlex.split(worker, comments=True)[1:]):
        eventually_sync(emails.exists)
        subprocess.run([sys.executable, *shlex.split(emit, comments=True)[1:]], check=True)
        eventually_sync(lambda: not list(Path("shop").glob("*.banner")))
    assert "completed" in typed(show, RUN=run)
    assert emails.read_text() == "The sale is on\nThat's all\n"


def test_the_plan_on_the_page_passes_the_dry_run():
    Path("plan.yaml").write_text(block_with("plans.md", "phases:", "yaml"))
    assert "friday-sale" in typed("semel plan check examples/sale.py plan.yaml")


def with_a_doubt():
    app = semel.App("shop")

    @app.action
    def payout(ctx) -> str:
        raise TimeoutError

    with app, pytest.raises(semel.InDoubt) as doubt:
        payout.once("invoice-1042").run_sync()
    return doubt.value.command


def state_of(command):
    return json.loads(typed(f"semel show {command.id} --json"))["state"]


@pytest.mark.parametrize(
    ("rows", "state"),
    [([0], "succeeded"), ([1], "failed"), ([2], "pending"), ([3], "pending"), ([4], "in_doubt")],
)
def test_each_way_out_of_a_doubt(rows, state):
    doubt = with_a_doubt()
    typed(block_with("doubts.md", "semel pause", "sh"))
    for line in shell_lines(block_with("doubts.md", "semel show", "sh")):
        assert "invoice-1042" in typed(line, ID=doubt.id)
    table = prose(ROOT / "docs/operating/doubts.md").partition("## Decide")[2]
    ways = re.findall(r"^\|.*`(semel .*?)`", table, re.MULTILINE)
    for row in rows:
        typed(ways[row], ID=doubt.id, N=str(doubt.version))
    assert state_of(doubt) == state


def test_a_backup_is_restored_under_the_role_that_the_page_creates(postgres, monkeypatch):
    app = semel.App("shop")
    with app.open(work=False):
        waiting = app.action(name="payout")(lambda ctx: None).once("k").submit_sync()
    backup = block_with("deploying.md", "semel export", "sh")
    typed(backup.replace("$(date +%F)", "2026-04-30"))

    for statement in block_with("deploying.md", "CREATE ROLE", "sql").splitlines():
        postgres.execute(statement)
    monkeypatch.setenv("SEMEL_URL", postgres.url("shop").replace("postgres@", "shop@"))
    for line in shell_lines(block_with("deploying.md", "semel import", "sh")):
        typed(line)
    assert state_of(waiting) == "in_doubt"


def test_the_unit_and_the_image_start_a_server_that_gets_time_to_stop():
    unit = configparser.ConfigParser()
    unit.read_string(block_with("deploying.md", "[Service]", "ini"))
    _, *words = unit["Service"]["ExecStart"].split()
    _, *image = json.loads(block_with("deploying.md", "CMD", "dockerfile").partition("CMD")[2])
    assert [word for word in image if word not in ("--host", "0.0.0.0")] == words

    grace = int(words[words.index("--grace") + 1].removesuffix("s"))
    docker = re.search(r"--stop-timeout (\d+)", block_with("deploying.md", "docker run", "sh"))
    assert grace < min(int(unit["Service"]["TimeoutStopSec"]), int(docker[1]))

    shutil.copy("examples/payouts.py", "shop.py")
    typed("semel token create admin --role operator")
    with running([*words, "--port", "0"]) as printed:
        address = eventually_sync(lambda: re.search(r"http://[\d.:]+", printed()))[0]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{address}/healthz") as answer:
            assert answer.status == 200
    assert "semel_" not in printed() and "login" not in printed()
