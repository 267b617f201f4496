import asyncio
import io
import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import SecretStr

import semel
from semel.observe import ContextFilter, JsonFormatter

log = logging.getLogger("tests.shop")


@pytest.fixture
def handler():
    handler = logging.StreamHandler(io.StringIO())
    handler.lines = lambda: handler.stream.getvalue().splitlines()
    log.addHandler(handler)
    yield handler
    log.removeHandler(handler)


async def test_each_record_carries_the_command_that_logged_it(sqlite_url, handler):
    handler.addFilter(ContextFilter())
    handler.setFormatter(logging.Formatter("%(action)s %(key)s %(attempt)s %(message)s"))
    app, together = semel.App("shop", url=sqlite_url), asyncio.Barrier(2)

    @app.action
    async def pay(ctx) -> None:
        await together.wait()
        log.warning("paying %s", ctx.key)

    @app.action
    def mail(ctx) -> None:
        log.warning("in a thread")
        raise ConnectionError

    @mail.check
    async def find(ctx):
        log.warning("checking")
        return semel.Happened(None)

    async with app:
        await asyncio.gather(pay.once("a").run(), pay.once("b").run(), mail.once("c").run())
        log.warning("outside")
    assert sorted(handler.lines()) == [
        "None None None outside",
        "mail c 1 checking",
        "mail c 1 in a thread",
        "pay a 1 paying a",
        "pay b 1 paying b",
    ]


async def test_json_is_one_line_without_secrets_whatever_is_logged(sqlite_url, handler):
    handler.setFormatter(JsonFormatter())
    app = semel.App("shop", url=sqlite_url)

    @app.action
    async def pay(ctx, pin: SecretStr) -> None:
        odd = {"nan": float("nan"), "by": {(1, 2): 3}, "level": "x", "pin": pin.get_secret_value()}
        try:
            raise ValueError(pin.get_secret_value())
        except ValueError:
            log.exception("two\nlines \x1b %s", pin.get_secret_value(), extra=odd)

    async with app:
        await pay.once('k"\n').run(SecretStr("hunter" + "2"))
    (text,) = handler.lines()
    line = json.loads(text, parse_constant=pytest.fail)
    assert "hunter2" not in text
    assert (line["level"], line["key"], line["attempt"]) == ("error", 'k"\n', 1)
    assert line["message"].startswith("two\nlines \x1b")
    assert "ValueError" in line["exception"]
    assert (line["nan"], line["by"]) == ("nan", "{(1, 2): 3}")


def test_the_terminal_names_the_command_on_a_handlers_own_lines(sqlite_url, tmp_path):
    app = Path(__file__).with_name("traced.py")
    words = ["call", app, "pay", "--key", "k", "pin=hunter2", "--url", sqlite_url]
    done = subprocess.run(
        [sys.executable, "-m", "semel", *words, "--log-level", "INFO"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "pay 'k' attempt 2: paying with *" in done.stderr
    assert "\npay 'k' attempt 1 did nothing: 'busy'\n" in done.stderr
