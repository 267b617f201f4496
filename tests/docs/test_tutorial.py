"""Types the tutorial into a shell, block by block, as its reader would."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import blocks, page_named, shell_lines


def test_the_tutorial(tmp_path):
    page = page_named("tutorial.md")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def shell(script):
        done = subprocess.run(
            ["sh", "-c", script],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    said, code = [], blocks(page, "python")
    for block in blocks(page, "python", "console"):
        if block in code:
            with (tmp_path / "shop.py").open("a") as file:
                file.write(f"{block.text}\n\n")
            continue
        script = "\n".join(shell_lines(block.text)).replace("sleep 1", "sleep 0.05")
        if " ID" in script:
            doubt = json.loads(shell("semel list --state in_doubt --json").splitlines()[0])
            script = script.replace(" ID", f" {doubt['id']}")
        said.append(shell(script))

    twice, _, in_doubt, shown, resolved, checked, orders = said
    assert twice.count("receipt for A-7") == 2 and twice.count("new ledger") == 1
    assert "in doubt" in in_doubt and doubt["token"] in shown
    assert "receipt for slow" in resolved and "receipt for slow" in checked
    assert "book is on its way" in orders and "does not fit" in orders
    lines = (tmp_path / "bank.txt").read_text().splitlines()
    assert doubt["token"] in lines[1]
    assert [line.partition(",")[0] for line in lines] == [
        *("paid 5000 to A-7", "paid 700 to slow", "paid 900 to slow"),
        *("charged 1200", "charged 99000", "refunded 99000"),
    ]
