"""Targets remember these values. If one changes, a repeat after an upgrade acts twice."""

import itertools

import pytest

from semel.core.identity import child_key, token


@pytest.mark.parametrize(
    ("identity", "frozen"),
    [
        (("shop", "payout", "invoice-1042", 0), "84d6d8393a0b9e3553ab590393cd3477"),
        (("shop", "payout", "invoice-1042", 1), "e2f48637d40b0478ff780aac9b83c806"),
        (("shop", "payout", 'é/"💸', 0), "9d6ca948489e90180daa1f7eb38912e7"),
    ],
)
def test_tokens_are_frozen(identity, frozen):
    assert token(*identity) == frozen


def test_child_keys_are_frozen():
    assert child_key("order", "7", "pay") == "order/7/pay"
    assert child_key("a/b", "c/d", "50%/e") == "a%2Fb/c/d/50%25%2Fe"
    long = child_key("order", "k" * 255, "pay")
    assert long == "order/" + "k" * 216 + "#6873a4e9d3e3dc234b16f1170fb06bc5"


def test_moving_a_boundary_between_the_parts_changes_the_name():
    triples = list(itertools.product(["a", "a/a", "a%2Fa", 'a","a', "a/"], repeat=3))
    assert len({token(*triple, 0) for triple in triples}) == len(triples)
    assert len({child_key(*triple) for triple in triples}) == len(triples)
