"""Damages valid input, which gets further into a parser than noise does."""

import random
import re

from tests.fuzz import caps

_PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'\\%,;:=/.-+*()[]{}<>0179e\x7f\x80\xa0\xb2\xff"),
    *(text.encode() for text in ("٣", "²", "\u2028", "\ufeff", "İ", "ß", "😀")),
    *(b"\\u0000", b"\\ud800", b"\xed\xa0\x80", b"%00", b"%ff", b'\\"', b"\r\n"),
    *(b"NaN", b"Infinity", b"1e999", b"-0", b"null", b"true", b"[]", b"{}", b'""'),
    *(b"9" * 20, b"9" * 400, b"9" * 5_000, b"[" * 2_000, b" " * 300),
]
_VALUE = re.compile(rb'[0-9]+|(?<=>)[^<>]+(?=<)|(?<==")[^"]*')
_ODD_TEXTS = [
    *(b"", b"0", b"00", b"-1", b"13", b"99", b"0229", b"9999", b"65536", b"4294967295", b"NaN"),
    *(b"INF", b"1e308", b"1e-999", b"1e999999", b"9" * 19, b"9" * 5_000, b"A0", b"ZZZZZZZ1", b"/"),
    *(b"0001-01-01", b"9999-12-31T23:59:59-23:59", b"2026-02-30", b"PT9999999999999H", b"&#0;"),
]
ODD_VALUES = [
    *(None, True, False, 0, -1, 1, 7, 0.5, 2**31, 2**63, -(2**63), 10**400, 1e300, -1e300),
    *(float("nan"), float("inf"), "", " ", "0", "x" * 256, "x" * 5_000, "\0", "\ud800", "😀"),
    *("null", "[]", "{}", "{", '{"x":1}', [], [[]], [None], ["x"], {}, {"": None}, {"x": {}}),
]


class Fuzzer(random.Random):
    def __init__(self, seed, scale):
        super().__init__(seed)
        self._scale = scale
        self.round = self.last = None

    def rounds(self, count):
        for number in range(round(count * self._scale)):
            self.round = number
            caps.restart_clock()
            yield number

    def damaged(self, data):
        """These bytes after a few cuts, copies, flips and insertions."""
        data = bytearray(data)
        for _ in range(self.choice((1, 1, 1, 2, 3, 6))):
            start = self.randint(0, len(data))
            end = min(len(data), start + self.choice((0, 1, 1, 2, 5, 20)))
            match self.randrange(8):
                case 0:
                    del data[start:end]
                case 1:
                    data[start:end] *= self.choice((2, 3, 50))
                case 2 if start < len(data):
                    data[start] ^= 1 << self.randrange(8)
                case 3:
                    at = self.randint(0, len(data))
                    data[at:at] = data[start:end]
                case 4 if self.random() < 0.3:
                    del data[start:]
                case _:
                    data[start:end] = self.choice(_PIECES)
        self.last = bytes(data)
        return self.last

    def with_odd_value(self, data):
        """These bytes, still whole, with a number, an element's text or an attribute replaced."""
        for _ in range(self.choice((1, 1, 2, 3))):
            if values := list(_VALUE.finditer(data)):
                start, end = self.choice(values).span()
                data = data[:start] + self.choice(_ODD_TEXTS) + data[end:]
        self.last = data
        return data

    def damaged_text(self, text):
        self.last = self.damaged(text.encode()).decode(errors="surrogateescape")
        return self.last

    def damaged_header(self, text):
        """As a server would pass it on: Latin-1, trimmed, and without what it would refuse."""
        data = self.damaged(text.encode("latin-1")).translate(None, b"\0\r\n")
        self.last = data.strip(b" \t").decode("latin-1")
        return self.last

    def reshaped(self, value):
        """This JSON value with one part missing, added or of another kind."""
        self.last = self._reshaped(value)
        return self.last

    def _reshaped(self, value):
        if not (value and isinstance(value, dict)) or self.random() < 0.03:
            return self.choice(ODD_VALUES)
        name, luck = self.choice(list(value)), self.random()
        if luck < 0.1:
            return {other: part for other, part in value.items() if other != name}
        if luck < 0.15:
            return value | {"extra": self.choice(ODD_VALUES)}
        return value | {name: self._reshaped(value[name])}

    def text(self, alphabet, longest):
        self.last = "".join(self.choices(alphabet, k=self.randint(1, longest)))
        return self.last
