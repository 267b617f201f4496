"""The last release's own code, taken from this repository's history."""

import os
import subprocess
import sys

import pytest

from tests.docs.pages import ROOT

COMMIT = "7b94502"


def check_out(folder):
    """The environment in which a process imports that release."""
    archive = subprocess.run(["git", "archive", COMMIT, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the released commit {COMMIT}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {**os.environ, "PYTHONPATH": str(folder / "src")}


class Program:
    """Runs each line that it is told under that release, and answers with the value or error."""

    SOURCE = """
import sys, semel
app = semel.App("shop", url=sys.argv[1], lease=600)

@app.action
def pay(ctx, cents: int = 1) -> str:
    with open(sys.argv[2], "a") as statement:
        statement.write(ctx.key + "\\n")
    return "paid"

for line in sys.stdin:
    try:
        print(repr(eval(line)), flush=True)
    except Exception as error:
        print(repr(error), flush=True)
"""

    def __init__(self, environment, url, statement):
        self.process = subprocess.Popen(
            [sys.executable, "-c", self.SOURCE, url, statement],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()
