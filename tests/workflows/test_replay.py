"""`semel replay` tries new code on the workflows in flight, and writes nothing."""

import json
import sys
import textwrap

import pytest
from click.testing import CliRunner

from semel.cli import main
from semel.cli.loading import load_app
from tests.support.scripted import sql

SOURCE = """
import semel
app = semel.App("shop", url={url!r}, lifespan=lambda: (yield "the pool"))
done = []

@app.action({action})
async def charge(ctx, cents: int) -> int:
    done.append(ctx.key)
    return cents

@app.workflow({workflow})
{define} checkout(ctx, cents: int) -> None:
{body}
"""
CHARGE = 'await charge.once(ctx.child_key("charge")).run(cents=cents)'
CAPTURE = CHARGE.replace('"charge"', '"capture"')
WAIT = 'await ctx.receive("paid")'


@pytest.fixture
def deploy(tmp_path, url, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = []

    def write(*lines, action="", workflow="", define="async def", more=""):
        body = textwrap.indent("\n".join(lines), "    ")
        names.append(f"replayed_{len(names)}")
        path = tmp_path / f"{names[-1]}.py"
        source = SOURCE.format(url=url, action=action, workflow=workflow, define=define, body=body)
        path.write_text(source + more)
        return str(path)

    with load_app(write(CHARGE, WAIT)) as app:
        app.sync.submit_many("checkout", {"k": {"cents": 5}})
        app.sync.drain()
    yield write
    for name in names:
        sys.modules.pop(name, None)


def test_each_kind_of_change_gets_its_verdict_and_nothing_is_written(deploy, url):
    hook = '\n@app.on("failed")\ndef page(ctx, command): ...\n'
    signal = 'await checkout.signal("other", "paid", id="1")'
    plain = 'charge.once(ctx.child_key("capture")).run_sync(cents=cents)'
    cases = [
        (deploy(CHARGE, signal, "await ctx.note(a=1)", CAPTURE, WAIT, more=hook), None, ""),
        (deploy(CHARGE, WAIT, action='name="bill", renamed_from="charge"'), None, ""),
        (deploy(CAPTURE), "diverges", "'checkout/k/capture'"),
        (deploy(plain, define="def"), "diverges", "'checkout/k/charge'"),
        (
            deploy('await ctx.remember("a", int)', 'await ctx.sleep("b", 9)', CAPTURE),
            "diverges",
            "",
        ),
        (deploy(CHARGE.replace("=cents", "=cents + 1")), "conflicts", "different cents"),
        (deploy(WAIT, workflow='name="order"'), "conflicts", "no such workflow"),
        (deploy(WAIT, CAPTURE), "unsure", "'checkout/k/charge'"),
        (deploy("ctx.deps.upper()", CHARGE), "fails", "AttributeError"),
    ]
    tables = ("commands", "history", "signals", "answers", "timers", "subscriptions", "aliases")
    before = [sql(url, f"SELECT * FROM semel_{table}") for table in tables]
    for path, verdict, words in cases:
        result = CliRunner().invoke(main, ["replay", path, "--json"], catch_exceptions=False)
        listed = [json.loads(line) for line in result.stdout.splitlines()]
        assert [each["verdict"] for each in listed] == [verdict] * bool(verdict), result.output
        assert all(words in each["reason"] and each["key"] == "k" for each in listed)
        assert result.exit_code == (verdict not in (None, "unsure"))
    with_deps = CliRunner().invoke(main, ["replay", deploy("ctx.deps.upper()"), "--lifespan"])
    assert with_deps.output == "Replayed 1 workflow: the code fits.\n"
    assert [sql(url, f"SELECT * FROM semel_{table}") for table in tables] == before
