"""Runs a page's Python blocks, and notes in a file each statement that was reached.

`python -m tests.docs.running PAGE` plays the page's scene, or with none just runs its blocks.
Each page gets a process, because blocks set up Django, logging and tracing for good.
"""

import ast
import asyncio
import importlib
import inspect
import ipaddress
import sys
import types
from pathlib import Path

from tests.docs.pages import ROOT, blocks

REACHED = "reached"  # in the current folder, which a scene's own processes share
SCENES = Path(__file__).with_name("scenes")


def statements(tree):
    """Each statement that does something, and the list that holds it."""
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(body := getattr(node, field, None), list):
                for statement in list(body):
                    if not is_filler(statement):
                        yield statement, body


def is_filler(statement):
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def parse(block, page):
    return ast.parse("\n" * (block.line - 1) + block.text, page)


def note_reached(line):
    with open(REACHED, "a") as file:
        print(line, file=file)


class Page:
    """Its blocks share one namespace. A block is picked by words that it alone has."""

    def __init__(self, path):
        self.path = Path(path)
        self.names = vars(sys.modules.setdefault("manual", types.ModuleType("manual")))
        self.blocks = blocks(self.path, "python")

    def __getattr__(self, name):
        return self.names[name]

    def give(self, **names):
        self.names.update(names)

    def swap(self, old, new):
        """For an address, which must become a stand-in's."""
        assert any(old in block.text for block in self.blocks), f"no block has {old!r}"
        self.blocks = [block._replace(text=block.text.replace(old, new)) for block in self.blocks]

    def block(self, words):
        found = [block for block in self.blocks if words in block.text]
        assert len(found) == 1, f"{len(found)} blocks have {words!r}"
        return found[0]

    def execute(self, block, names=None):
        names = self.names if names is None else names
        tree = parse(block, self.path)
        for statement, body in statements(tree):
            note = ast.parse("\n" * (statement.lineno - 1) + f"__reached__({statement.lineno})")
            body.insert(body.index(statement), note.body[0])
        names["__reached__"] = note_reached
        return eval(compile(tree, self.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)

    async def run(self, *picks):
        for block in map(self.block, picks) if picks else self.blocks:
            if inspect.isawaitable(rest := self.execute(block)):
                await rest

    def save(self, file):
        """Make importable the block whose first line is a comment with this file's name."""
        Path(file).write_text(
            "from tests.docs.running import Page\n"
            f"page = Page({str(self.path)!r})\n"
            f"page.execute(page.block('# {file}'), globals())\n"
        )


def stay_on_loopback(event, arguments):
    """The pages name hosts such as bank.example, and a scene may forget to swap one."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host not in (None, "localhost") and not ipaddress.ip_address(host).is_loopback:
        raise PermissionError(f"{host} is not on loopback")


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    page = Page(ROOT / sys.argv[1])
    name = page.path.stem.lower().replace("-", "_")
    has_scene = (SCENES / f"{name}.py").exists()
    play = importlib.import_module(f"tests.docs.scenes.{name}").play if has_scene else Page.run
    if inspect.isawaitable(rest := play(page)):
        asyncio.run(rest)
