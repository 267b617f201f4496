"""How long `import semel` takes, beside `import dbos`."""

import subprocess
import sys

from bench import report
from bench.processes import Figures, medians

_TIMED = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def _importing(module: str) -> Figures:
    seconds = subprocess.check_output([sys.executable, "-c", _TIMED.format(module)])
    return {"import": float(seconds) * 1000}


def run(quick: bool) -> None:
    report.versions("semel", "dbos")
    contenders = {"semel": lambda: _importing("semel"), "DBOS": lambda: _importing("dbos")}
    for warm_up in contenders.values():  # the first import also compiles
        warm_up()
    comparison = report.Comparison({"import": "import, ms"}, medians(contenders, quick))
    comparison.show()
    report.targets(comparison.of("import", "semel", "DBOS", at_most=0.5))
