"""Joins a statement with the ledger on disk, so that memory does not grow with either.

It is a private SQLite database that is no part of any ledger. SQLite unlinks its file at once, so
it vanishes with the last report that reads from it.
"""

from __future__ import annotations

import itertools
import json
import marshal
import sqlite3
import weakref
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

from semel.core.payload import Payload
from semel.core.statement import Item
from semel.statements.judging import Match
from semel.statements.model import Status

_SCHEMA = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16000;
CREATE TABLE tokens (token text, seq integer, generation integer, wants_result integer);
CREATE TABLE halves (half text, seq integer, PRIMARY KEY (half, seq)) WITHOUT ROWID;
CREATE TABLE commands (
    seq integer PRIMARY KEY, succeeded integer, doubted integer, began_at real, finished_at real
);
CREATE TABLE matches (seq integer, match blob);
CREATE TABLE items (
    kind text, number integer, seq integer,
    id text, key text, token text, places text, reference text, reason text,
    PRIMARY KEY (kind, number)
) WITHOUT ROWID;
"""
_IN = "IN (SELECT value FROM json_each(?))"
_PAGE_ROWS = 500
_MATCHES_KEPT = 1_000  # of one command; the second already makes it "twice"


class Token(NamedTuple):
    token: str
    seq: int
    generation: int
    wants_result: bool


class Scratch:
    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.executescript(_SCHEMA)
        self._counts: Counter[str] = Counter()

    # The ledger's side.

    def add_tokens(self, tokens: Iterable[Token], halves: Iterable[tuple[str, int]]) -> None:
        self._db.executemany("INSERT INTO tokens VALUES (?, ?, ?, ?)", tokens)
        self._db.executemany("INSERT OR IGNORE INTO halves VALUES (?, ?)", halves)

    def add_commands(self, rows: Iterable[tuple[int, bool, bool, float, float | None]]) -> None:
        self._db.executemany("INSERT INTO commands VALUES (?, ?, ?, ?, ?)", rows)

    def index_tokens(self) -> None:
        """Sorting once is quicker than keeping random keys in order. It blocks for a while."""
        self._db.execute("CREATE INDEX by_token ON tokens (token, seq, generation, wants_result)")

    def tokens_among(self, candidates: Collection[str]) -> dict[str, Token]:
        sql = f"SELECT * FROM tokens WHERE token {_IN}"
        return {row[0]: Token(*row) for row in self._db.execute(sql, [json.dumps([*candidates])])}

    def halves_among(self, candidates: Collection[str]) -> dict[str, int]:
        sql = f"SELECT * FROM halves WHERE half {_IN}"
        return dict(self._db.execute(sql, [json.dumps([*candidates])]))

    # The statement's side.

    def add_matches(self, matches: Iterable[tuple[int, Match]]) -> None:
        packed = ((seq, _packed(match)) for seq, match in matches)
        self._db.executemany("INSERT INTO matches VALUES (?, ?)", packed)

    def index_matches(self) -> None:
        self._db.execute("CREATE INDEX by_seq ON matches (seq)")

    def matches_of(self, seqs: Sequence[int]) -> dict[int, list[Match]]:
        found: dict[int, list[Match]] = defaultdict(list)
        sql = f"SELECT * FROM matches WHERE seq {_IN} ORDER BY seq, rowid"
        for seq, packed in self._db.execute(sql, [json.dumps(seqs)]):
            if len(found[seq]) < _MATCHES_KEPT:
                found[seq].append(_unpacked(packed))
        return found

    # Both.

    def count_succeeded(self, start: float, finished_by: float) -> tuple[int, int]:
        """How many commands succeeded in this time, and how many of those the statement has."""
        total, matched = self._db.execute(
            "SELECT count(*), sum(EXISTS (SELECT 1 FROM matches AS m WHERE m.seq = c.seq))"
            " FROM commands AS c WHERE succeeded AND began_at >= ? AND finished_at <= ?",
            (start, finished_by),
        ).fetchone()
        return total, matched or 0

    def has_matches(self) -> bool:
        return self._db.execute("SELECT 1 FROM matches LIMIT 1").fetchone() is not None

    def concerned(self, start: float, end: float) -> Iterator[list[int]]:
        """Pages of the commands that are matched, are in doubt, or succeeded in this time."""
        after = 0
        while page := self._db.execute(
            "SELECT seq, doubted OR (succeeded AND began_at >= ? AND finished_at <= ?)"
            " OR EXISTS (SELECT 1 FROM matches AS m WHERE m.seq = c.seq)"
            " FROM commands AS c WHERE seq > ? ORDER BY seq LIMIT ?",
            (start, end, after, _PAGE_ROWS),
        ).fetchall():
            yield [seq for seq, is_concerned in page if is_concerned]
            after = page[-1][0]

    # The report.

    def add_items(self, items: Iterable[tuple[str, int | None, Item]]) -> None:
        rows = []
        for kind, seq, item in items:
            rows.append((kind, self._counts[kind], seq, *item))
            self._counts[kind] += 1
        self._db.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def count(self, kind: str) -> int:
        return self._counts[kind]

    def items(self, kind: str, start: int, most: int) -> list[tuple[int, Item]]:
        """Each with its command's `seq`."""
        sql = "SELECT * FROM items WHERE kind = ? AND number >= ? ORDER BY number LIMIT ?"
        return [(row[2], Item(*row[3:])) for row in self._db.execute(sql, (kind, start, most))]

    def pages(self, kind: str, size: int = _PAGE_ROWS) -> Iterator[list[tuple[int, Item]]]:
        return (self.items(kind, start, size) for start in range(0, self.count(kind), size))


def _packed(match: Match) -> bytes:
    result = match.result and tuple(match.result)
    plain: Any = (*match[:3], int(match.status), match.fields, result, match.why_no_result)
    return marshal.dumps(plain)


def _unpacked(packed: bytes) -> Match:
    place, reference, generation, status, fields, result, why = marshal.loads(packed)
    return Match(
        place, reference, generation, Status(status), fields, result and Payload(*result), why
    )


class Listing(Sequence[Item]):
    """One of a report's lists. It may be made of several of the scratch file's."""

    def __init__(self, scratch: Scratch, *kinds: str) -> None:
        self._scratch = scratch
        self._kinds = kinds

    def __len__(self) -> int:
        return sum(map(self._scratch.count, self._kinds))

    def __iter__(self) -> Iterator[Item]:
        pages = itertools.chain.from_iterable(map(self._scratch.pages, self._kinds))
        return (item for page in pages for _, item in page)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        number = range(len(self))[index]
        for kind in self._kinds:
            if number < self._scratch.count(kind):
                return self._scratch.items(kind, number, 1)[0][1]
            number -= self._scratch.count(kind)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and [*self] == [*other]

    def __repr__(self) -> str:
        more = f" and {len(self) - 5:,} more" if len(self) > 5 else ""
        return f"{self[:5]!r}{more}"
