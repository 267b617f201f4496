"""Django under a real gunicorn with its gevent worker."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.middleware.serving import post
from tests.support.servers import free_port, wait_until_listening
from tests.support.waiting import PATIENCE_SECONDS

GUNICORN = "gunicorn -k gevent -w 1 --timeout 100 --no-control-socket green_shop:application"


@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [("guarded", "submit", []), ("submit", "guarded", ["--preload"])],
    ids=["plain", "preload"],
)
def test_the_middleware_and_sync_calls_share_a_worker(url, tmp_path, first, second, flags):
    port, effects, log = free_port(), tmp_path / "effects", tmp_path / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", *GUNICORN.split(), "-b", f"127.0.0.1:{port}", *flags],
            cwd=Path(__file__).parent,
            env={**os.environ, "SEMEL_URL": url, "EFFECTS": str(effects)},
            stderr=output,
            start_new_session=True,
        )

    def ask(view, name):
        reply = post(port, name if view == "guarded" else None, path=f"/{view}/{name}")
        assert reply.status in (200, 409), log.read_text()
        return reply

    def burst(view, repeated=None):
        names = [f"{repeated or view}{n}" for n in range(8)]
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(ask, [view] * 16, names * 2))
        assert [ask(view, name).json for name in names] == names
        assert ask("unrelated", "page").json == 1

    try:
        wait_until_listening(port, server)
        burst(first)
        burst(second)
        ask("open", "the-app")
        burst("run")
        burst("run", repeated="submit")
        server.terminate()
        server.wait(PATIENCE_SECONDS)
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()
    expected = [f"{view}{n}" for view in ("guarded", "run", "submit") for n in range(8)]
    assert sorted(effects.read_text().split()) == expected
    assert "Traceback" not in log.read_text()
