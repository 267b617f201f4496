import subprocess
import sys

from tests.docs.pages import ROOT


def test_each_situation_has_the_effects_that_were_wanted_and_the_manual_says_so():
    command = [sys.executable, "-m", "tests.agents.matrix"]
    table = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    manual = next(ROOT.glob("docs/**/agents.md")).read_text(encoding="utf-8")
    assert len(rows) == 7
    for situation, wanted, _, guarded in rows:
        assert guarded == ", ".join([wanted] * 3)
        assert f"| {situation} | {wanted} |" in manual
