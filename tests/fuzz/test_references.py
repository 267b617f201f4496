"""A plan's `${...}`, held to a reader that uses no regular expression."""

import json

from semel import InvalidInput
from semel.plans.substitution import references, substituted

SCOPE = {"event": {"item": "sword", "n": 3, "all": [1, {"x": None}], "trap": "${event.n}"}}
TEXTS = ["${event.item}", "a ${ event.all.1.x }$${b} ${event.n}", "${event.trap}", "${event}$"]


def pieces(text):
    """Plain text as it is, and each reference as its path."""
    while text:
        inner, closed, rest = text[2:].partition("}")
        if text.startswith("$${"):
            yield "${"
            text = text[3:]
        elif text.startswith("${") and closed and "{" not in inner:
            yield inner.strip().split(".")
            text = rest
        else:
            yield text[0]
            text = text[1:]


def value_at(path):
    value = SCOPE
    for step in path:
        is_index = isinstance(value, list) and step.isascii() and step.isdigit() and len(step) < 10
        value = value[int(step) if is_index else step]
    return value


def filled_another_way(text):
    parts = list(pieces(text))
    values = [part if isinstance(part, str) else value_at(part) for part in parts]
    if len(parts) == 1:
        return values[0]
    return "".join(v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)


def test_a_damaged_reference_is_refused_or_gives_what_it_names(fuzz):
    for _ in fuzz.rounds(1_000):
        text = fuzz.damaged_text(fuzz.choice(TEXTS))
        if fuzz.random() < 0.3:
            text = fuzz.text(["$", "{", "}", "${", ".", "event", "all", "0", " "], 9)
        assert list(references({"a": [text]})) == [p for p in pieces(text) if isinstance(p, list)]
        try:
            expected = {"a": [filled_another_way(text)]}
        except (LookupError, TypeError):
            expected = None
        try:
            assert substituted({"a": [text]}, SCOPE) == expected
        except InvalidInput as error:
            assert expected is None and len(str(error)) < 300
