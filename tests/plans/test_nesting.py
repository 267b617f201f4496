"""Nesting is refused as it is met. The work is counted in tokens, not timed."""

import pytest
from ruamel.yaml.scanner import Scanner

from semel.plans.source import DEEPEST, Source, Unreadable


@pytest.mark.parametrize("opener", ["[", "{a: ", "[{a: ", "- ", "? "])
def test_deep_nesting_is_refused_after_a_few_tokens(monkeypatch, opener):
    fetched, fetch = [], Scanner.fetch_more_tokens
    monkeypatch.setattr(Scanner, "fetch_more_tokens", lambda s: fetched.append(1) or fetch(s))
    with pytest.raises(Unreadable, match="nested deeper") as caught:
        Source("name: sale\nphases:\n  " + opener * (100_000 // len(opener)))
    assert (caught.value.line, len(fetched) < 5 * DEEPEST) == (3, True)


def test_the_limit_itself_is_allowed():
    assert Source("a: " + "[" * DEEPEST + "]" * DEEPEST).data["a"]
    assert Source("a:\n  " + "- " * (DEEPEST - 1) + "[]").data["a"]
