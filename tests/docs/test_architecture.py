import re

from tests.docs.pages import ROOT


def test_every_file_that_the_page_names_exists():
    named = set(
        re.findall(
            r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/contributing/architecture.md").read_text()
        )
    )
    missing = {
        name for name in named if not any((r / name).exists() for r in (ROOT, ROOT / "src/semel"))
    }
    assert len(named) > 40 and not missing
