"""Reads the manual's pages."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    line: int
    text: str


def blocks(page, *languages):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, fence.start(2)) + 1, fence[2])
        for fence in FENCE.finditer(text)
        if fence[1] in languages
    ]


def prose(page):
    return FENCE.sub("", page.read_text())


def page_named(name):
    (found,) = (page for page in PAGES if page.name == name)
    return found


def block_with(name, words, language):
    (found,) = (b.text for b in blocks(page_named(name), language) if words in b.text)
    return found


def shell_lines(text):
    """The commands of a block, without prompts and without what they print."""
    lines = text.replace("\\\n", "").splitlines()
    prompted = [match[1] for line in lines if (match := re.match(r"\w*\$ (.*)", line))]
    return prompted or lines
