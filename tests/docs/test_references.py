"""What the manual names is real, and what is real is in the manual."""

import inspect
import pkgutil
import re
import shlex

import click
import pytest

import semel
from semel.cli import main
from semel.runtime.declaration import ActionOptions
from semel.web import create_api
from tests.docs import generated
from tests.docs.pages import PAGES, ROOT, blocks, page_named, prose, shell_lines

PYTHON = (ROOT / "docs/reference/python.md").read_text()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "<!-- gen" in p.read_text()], ids=lambda p: p.name
)
def test_generated_parts_are_up_to_date(page):
    text = page.read_text()
    assert text == generated.up_to_date(text), "run: python -m tests.docs.generated"


def command_of(words):
    command = main
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), words[0])
        assert command, f"there is no command {words[0]!r}"
        words = words[1:]
    return command, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_are_real_and_take_the_flags_that_they_are_given(page):
    for block in blocks(page, "sh", "console"):
        for line in shell_lines(block.text):
            for call in re.findall(r"(?:^|[|&] |scripts/)semel ([^|&>]*)", line):
                command, arguments = command_of(shlex.split(call, comments=True))
                command.make_context(call, arguments)  # parses, and runs nothing
    for call in re.findall(r"`semel ([^`]*)`", prose(page)):  # these may be partial
        command, arguments = command_of(call.split())
        flags = {flag for p in command.get_params(click.Context(command)) for flag in p.opts}
        assert {word for word in arguments if word.startswith("--")} <= flags, call


def shape(route):
    return re.sub(r"\{\w+\}|\b[A-Z]+\b", "*", route)


def test_the_routes_in_the_manual_are_those_of_the_api():
    paths = create_api(semel.App("shop")).openapi()["paths"]
    real = {shape(path.replace("semel.ping", "{action}")) for path in paths}
    told = set()
    for name, prefix in (
        ("http-api", ""),
        ("observability", ""),
        ("plans", "/api"),
        ("schedules", "/api"),
    ):
        for path in re.findall(r"`(?:[A-Z]+ )?(/[\w/{}.-]+)", prose(page_named(f"{name}.md"))):
            told.add(shape(path if path.startswith("/api") else prefix + path))
    assert len(real) > 20 and real - told == set()
    assert {path for path in told - real if path.startswith("/api/")} <= {"/api/message-marker"}


def members(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_python_page_has_every_option_and_member_and_no_others():
    app = semel.App("shop")
    spans = " ".join(re.findall(r"`([^`]+)`", prose(ROOT / "docs/reference/python.md")))
    words = set(re.findall(r"\w+", spans))
    once = set(inspect.signature(semel.Action.once).parameters) - {"self"}
    options = {*inspect.signature(semel.App).parameters, *ActionOptions.__annotations__, *once}
    assert (
        options | members(app) | members(semel.Context) | members(semel.Action)
    ) - words == set()
    assert members(semel.Command) - words == set()
    for name, thing in (("app", app), ("ctx", semel.Context), ("semel", semel)):
        told = set(re.findall(rf"`(?:@|await |raise )?{name}\.(\w+)", PYTHON))
        if thing is semel:  # a package is an attribute only once something has imported it
            told -= {package.name for package in pkgutil.iter_modules(semel.__path__)}
        assert {member for member in told if not hasattr(thing, member)} == set()
