from pathlib import Path

import pytest

from tests.release.surface import surface


@pytest.fixture(scope="module")
def present():
    return _with_parts(surface().items())


@pytest.fixture(scope="module")
def frozen():
    lines = Path(__file__).with_name("surface.txt").read_text().splitlines()
    return _with_parts(
        (name, parts.split()) for name, _, parts in (s.partition(" | ") for s in lines)
    )


def _with_parts(entries):
    return {(name, part) for name, parts in entries for part in ["", *parts]}


def test_nothing_that_programs_rely_on_is_gone_or_changed(frozen, present):
    assert sorted(frozen - present) == []


def test_nothing_becomes_public_by_accident(frozen, present):
    assert sorted(present - frozen) == [], "make it private, or add it to surface.txt for ever"
