"""Draws the chart of the benchmarks page from that page's own tables: python -m bench.chart"""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "benchmarks.md"
CHART = PAGE.parents[1] / "images" / "benchmarks.svg"

_WIDTH, _MARGIN, _LABELS, _LONGEST_BAR, _ROW = 740, 16, 266, 330, 22
_OURS, _THEIRS, _INK = "#2563a8", "#9aa4b0", "#1f2630"
_TROUBLES = {"duplicates": "#c0392b", "lost": "#7d3c98", "left for a person": "#e0a53a"}


class _Bar(NamedTuple):
    name: str
    figure: str
    colour: str
    unit: str = ""

    @property
    def value(self) -> int:
        return int(self.figure.replace(",", ""))


def _table(page: str, heading: str) -> dict[str, dict[str, str]]:
    section = page.split(f"# {heading}\n")[1].split("\n#")[0]
    header, _, *rows = (
        [cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]
        for line in section.splitlines()
        if line.startswith("|")
    )
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def _rates(page: str, store: str, queue: str) -> Iterator[_Bar]:
    table = _table(page, store)
    for name in ("semel", queue, "DBOS, no step", "DBOS"):
        yield _Bar(name, table[name]["commands/s"], _OURS if name == "semel" else _THEIRS)


def _crashes(page: str) -> Iterator[_Bar]:
    for name, row in _table(page, "Crashes").items():
        if "on SQLite" in name:
            continue
        bars = [_Bar(name, row[kind], colour, kind) for kind, colour in _TROUBLES.items()]
        yield from [bar for bar in bars if bar.value] or [_Bar(name, "0", _INK)]


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 15:.0f}"{style}>{escape(words)}</text>'


def _panel(title: str, bars: list[_Bar], top: int) -> Iterator[str]:
    yield _text(_MARGIN, top, title, ' font-weight="600"')
    for place, bar in enumerate(bars, start=1):
        y, length = top + place * _ROW, _LONGEST_BAR * bar.value / max(b.value for b in bars)
        size = f'width="{length:.1f}" height="16"'
        yield _text(_LABELS - 10, y, bar.name, ' text-anchor="end"')
        yield f'<rect x="{_LABELS}" y="{y + 3}" {size} fill="{bar.colour}"/>'
        yield _text(_LABELS + length + 6, y, f"{bar.figure} {bar.unit}".strip())


def draw(page: str) -> str:
    panels = {
        "Commands a second on SQLite": list(_rates(page, "SQLite", "huey")),
        "Commands a second on PostgreSQL": list(_rates(page, "PostgreSQL", "PgQueuer")),
        "Of 200 commands, after five kills": list(_crashes(page)),
    }
    shapes, top = [], _MARGIN
    for title, bars in panels.items():
        shapes += _panel(title, bars, top)
        top += (len(bars) + 2) * _ROW
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top}" width="{_WIDTH}"'
        f' font-family="system-ui, sans-serif" font-size="13" fill="{_INK}">'
    )
    paper = f'<rect width="{_WIDTH}" height="{top}" rx="6" fill="#fff"/>'
    return "\n".join([opening, paper, *shapes, "</svg>", ""])


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text()))
