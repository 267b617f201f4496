"""Keys that look the same are one person, in one file or in two saves of it."""

from pathlib import Path

import pytest

PAIRS = {
    "normal form": ("Jos\u00e9", "Jose\u0301"),
    "variation selector": ("ann", "ann\ufe0f"),
    "grapheme joiner": ("ann", "a\u034fnn"),
    "filler": ("ann", "ann \u3164"),
    "full width": ("17", "\uff11\uff17"),
    "neither is plain": ("Jose\u0301", "Jos\u00e9\ufe0f"),
}


def run(shell, *ids, status=0):
    rows = "".join(f"{each},account\n" for each in ids)
    Path("rows.csv").write_text(f"id,account\n{rows}", encoding="utf-8")
    return shell.run("pay", None, status=status).output


@pytest.mark.parametrize("pair", PAIRS)
def test_two_in_one_file_refuse_it(shell, pair):
    assert "on line 2 only by Unicode normal form" in run(shell, *PAIRS[pair], status=2)
    assert shell.lines() == []


@pytest.mark.parametrize("order", [1, -1])
def test_one_like_a_stored_key_refuses_the_file_and_stored_keys_stay(either, order):
    pairs = [[f"{n}{key}" for key in pair[::order]] for n, pair in enumerate(PAIRS.values())]
    first, second = zip(*pairs, strict=True)
    run(either, *first)
    assert run(either, "new", *second, status=2).count("is stored as") == len(PAIRS)
    assert "1 new, 6 replayed" in run(either, "new", *first)
    assert {each["key"] for each in either.commands()} == {f"k/{key}" for key in ("new", *first)}
    assert len(either.lines()) == 7


def test_a_key_of_invisible_characters_is_blank(shell):
    assert "it is blank" in run(shell, "\u3164", status=2)


def test_an_accent_is_a_difference(shell):
    run(shell, "Jose", "Jos\u00e9", "Jose\u0300")
    assert len(shell.lines()) == 3


def test_every_page_of_stored_keys_is_searched(shell, monkeypatch):
    monkeypatch.setattr("semel.store.spellings._PAGE_ROWS", 2)
    run(shell, *(f"{n}e\u0301" for n in range(7)))
    assert run(shell, *(f"{n}\u00e9" for n in range(7)), status=2).count("is stored as") == 7
