import re

import pytest

from tests.docs.pages import PAGES, ROOT, prose


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"``.*?``|`[^`\n]*`", "code", prose(page)))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_links_every_page():
    readme, *pages = PAGES
    assert set(pages) - {ROOT / link.partition("#")[0] for link in links(readme)} == set()


def test_the_scripts_and_examples_that_pages_name_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?<![\w/])(?:scripts|examples|tests)/[\w./-]*\w", text))
    assert named and [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_line_is_too_long_to_read(page):
    assert [line for line in page.read_text().splitlines() if len(line) > 300] == []
