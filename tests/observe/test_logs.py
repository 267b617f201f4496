import asyncio
import io
import json
import logging
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import quote_plus

import pytest
from pydantic import Secret, SecretStr

import semel
import semel.testing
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


async def test_a_secret_is_masked_in_any_shape_and_the_fields_keep_theirs(
    sqlite_url, handler, monkeypatch
):
    handler.setFormatter(JsonFormatter())
    monkeypatch.setattr(log, "propagate", False)  # pytest's own handler raises on a faulty call
    app, word = semel.App("shop", url=sqlite_url), "1 hunter/2"

    @app.action
    async def pay(ctx, pin: Secret[int], long: SecretStr, login: Secret[dict[str, str]]) -> None:
        log.warning("%s ?p=%s %s", word, quote_plus(word), "hunter3", extra={"sent": {"p": [word]}})
        log.warning("%d", word)
        raise semel.Refused("no", code=f"bad {word}")

    async with app:
        with pytest.raises(semel.Failed) as failed:
            await pay.once("k1").run(1, word, {"password": "hunter3"})
    assert "hunter" not in str([handler.lines(), failed.value.command.code])
    first, faulty = map(json.loads, handler.lines())
    assert (first["key"], first["attempt"], first["sent"]) == ("k1", 1, {"p": ["*" * 10]})
    assert "does not fit its arguments" in faulty["message"]


async def test_an_overdue_thread_and_a_faulty_check_are_logged(sqlite_url, caplog):
    app, release = semel.App("shop", url=sqlite_url), threading.Event()
    pay = app.action(name="pay", timeout="1h")(lambda ctx: began.set() or release.wait())
    pay.check(lambda ctx: {}["receipt"])
    began = threading.Event()
    async with semel.testing.sandbox(app) as clock:
        await pay.once("k").submit()
        await asyncio.to_thread(began.wait)
        clock.jump("1h")
        await clock.advance(0)
        release.set()
    told = [r.getMessage() for r in caplog.records if getattr(r, "key", None) == "k"]
    assert "past its timeout" in told[0]
    assert "its check failed: \"KeyError: 'receipt'" in told[1]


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
