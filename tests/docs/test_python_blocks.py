import os
import subprocess
import sys

import pytest

from tests.docs.pages import PAGES, ROOT, blocks
from tests.docs.running import REACHED, parse, statements

RUN_ELSEWHERE = {"testing.md", "tutorial.md"}  # by tests/testing and test_tutorial.py
NEED_POSTGRES = {"outbox.md", "django.md"}
WITH_CODE = [p for p in PAGES if blocks(p, "python") and p.name not in RUN_ELSEWHERE]


def faults_of(page, folder, **variables):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": paths, "no_proxy": "*", **variables}
    command = [sys.executable, "-m", "tests.docs.running", page]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=110
    )
    if done.returncode:
        return [done.stdout + done.stderr]
    reached = {int(line) for line in (folder / REACHED).read_text().split()}
    lines = {s.lineno for b in blocks(page, "python") for s, _ in statements(parse(b, page))}
    return [f"{page.name}:{line} never ran" for line in sorted(lines - reached)]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_every_statement_runs(page, tmp_path, request):
    variables = {}
    if page.name in NEED_POSTGRES:
        variables["SEMEL_URL"] = request.getfixturevalue("postgres_url")
    if faults := faults_of(page, tmp_path, **variables):
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize(
    ("code", "fault"),
    [("x = 1\ny = z", 'new.md", line 5'), ("def f():\n    return z", "new.md:5 never ran")],
)
def test_a_block_that_is_broken_or_never_called_is_caught(tmp_path, code, fault):
    page = tmp_path / "new.md"
    page.write_text(f"# New\n\n```python\n{code}\n```\n")
    (said,) = faults_of(page, tmp_path)
    assert fault in said
