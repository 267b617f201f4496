import re
import subprocess
import sys

TYPED_PROGRAM = """
import semel

app = semel.App("shop")

@app.action(timeout=15)
async def payout(ctx: semel.Context, account: str, cents: int) -> str:
    return account

@app.action
def count(ctx: semel.Context, word: str) -> int:
    return len(word)

async def main() -> None:
    receipt: str = await payout.once("k").run(account="A-7", cents=5)
    command: semel.Command = await payout.once("k").submit("A-7", 5)
    letters: int = count.once("k").run_sync(word="a")
    await payout.once("k").run(account="A-7", cents="5")  # wrong
    await payout.once("k").submit(account="A-7")  # wrong
    count.once("k").submit_sync(word="a", extra=1)  # wrong
    receipt = count.once("k").run_sync("a")  # wrong
"""
DOORS_LIBRARIES = {
    *("click", "rich", "asyncpg", "fastapi", "starlette", "uvicorn", "jinja2", "aiohttp", "ruamel"),
    *("cronsim", "cryptography", "prometheus_client", "opentelemetry", "aiosmtplib", "nats", "mcp"),
    *("http_sf", "sse_starlette"),
}


def test_mypy_rejects_wrong_calls_and_accepts_right_ones(tmp_path):
    (tmp_path / "shop.py").write_text(TYPED_PROGRAM)
    # Reading every library that a door may load would take a minute.
    only_semel = "[mypy]\nfollow_imports = skip\n[mypy-semel.*]\nfollow_imports = silent\n"
    (tmp_path / "mypy.ini").write_text(only_semel)
    command = [sys.executable, "-m", "mypy", "--strict", "shop.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    rejected = {int(line) for line in re.findall(r"^shop\.py:(\d+): error", said, re.MULTILINE)}
    wrong = {n for n, line in enumerate(TYPED_PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert rejected == wrong, said


def test_importing_semel_loads_no_doors_libraries():
    program = "import sys, semel; semel.App('shop'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "semel.app" in loaded
    assert not DOORS_LIBRARIES & {name.partition(".")[0] for name in loaded}
