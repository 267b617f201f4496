import subprocess
import sys

import pytest

from tests.crashes import program


class Stage:
    """Runs the scenes of `program.py` against one statement."""

    def __init__(self, statement):
        self.statement = statement
        self.processes = []
        statement.touch()

    def start(self, scene, url, *arguments):
        command = [sys.executable, program.__file__, scene, url, self.statement, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.processes.append(subprocess.Popen(command, text=True, bufsize=1, **pipes))
        return self.processes[-1]

    def heard(self, process, status=0):
        """What the process said about each key, once it has ended with this status."""
        said = dict(line.split() for line in process.stdout)
        assert process.wait() == status
        return said

    def run(self, scene, url, *arguments, status=0):
        return self.heard(self.start(scene, url, *arguments), status)

    def effects(self):
        return self.statement.read_text().split()


@pytest.fixture
def stage(tmp_path):
    yield (stage := Stage(tmp_path / "statement"))
    for process in stage.processes:
        with process:
            process.kill()
