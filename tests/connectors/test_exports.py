import subprocess
import sys

PROGRAM = """
import sys
sys.modules.update(aiohttp=None, aiosmtplib=None, mcp=None)
import semel, semel.connectors
from semel.connectors import Proxy, Response, Unsettled
for name in ("Http", "Telegram", "Smtp", "Mcp"):
    try:
        getattr(semel.connectors, name)
    except semel.InvalidInput as error:
        print(str(error).split()[-1])
"""


def test_each_connector_needs_only_its_own_extra_and_names_it():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    extras = ["http", "http", "smtp", "mcp"]
    assert done.stdout.split() == [f"'semel[{extra}]'" for extra in extras], done.stderr
