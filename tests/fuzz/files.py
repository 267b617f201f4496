"""Files to damage, and the readers that take them."""

import contextlib
import functools
import io
import tempfile
import zipfile
from datetime import UTC, date

import xlsxwriter

import semel
from semel.statements.formats.files import Choices, Files
from semel.tabular.files import copied
from semel.tabular.parameters import sources_of
from semel.tabular.table import Reading, Table

SHEET = "xl/worksheets/sheet1.xml"
_ODS_SPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text")
)


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@functools.cache
def xlsx_parts():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd.mm.yyyy"}) as book:
        sheet = book.add_worksheet("June")
        sheet.write_row(0, 0, ["id", "amount", "due"])
        sheet.write_row(1, 0, ["a", 12.5, date(2026, 6, 30)])
        sheet.write_row(2, 0, ["b", "=B2*2", True])
        sheet.write(3, 2, 1.5, book.add_format({"num_format": "[h]:mm"}))
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.startswith(("doc", "xl/theme"))]
        return {name: archive.read(name) for name in names}


def ods_text(words, more=""):
    held = f"<text:p>{words}</text:p>"
    return f'<table:table-cell office:value-type="string" {more}>{held}</table:table-cell>'


def ods_row(*cells, more=""):
    return f"<table:table-row {more}>{''.join(cells)}</table:table-row>"


def ods_parts(*rows):
    header = ods_row(*map(ods_text, ["id", "amount", "due"]))
    content = (
        f"<office:document-content {_ODS_SPACES}><office:body><office:spreadsheet>"
        f'<table:table table:name="June">{header}{"".join(rows)}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    return {
        "mimetype": b"application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": b"<manifest/>",
        "content.xml": content.encode(),
    }


@contextlib.contextmanager
def _copy(content):
    with tempfile.TemporaryFile(buffering=0) as file:
        yield copied("file", io.BytesIO(as_bytes(content)), file)


def read_table(content, needed=("id",), **reading):
    with _copy(content) as copy:
        return list(Table(copy, needed, Reading(**reading)))


@functools.cache
def _payout():
    @semel.App("shop").action
    async def payout(ctx, cents: int, due: date | None = None) -> None: ...

    return payout._definition


def read_statement(content, **choices):
    """Its entries, and the statement as it is known after them."""
    sources = sources_of(["cents=amount*100"], "payout", _payout().codec.parameters)
    with _copy(content) as copy:
        files = Files([copy], _payout(), Choices(sources=sources, zone=UTC, **choices))
        return list(files.statement.entries), files.statement


def read_or_refused(read, content, **options):
    """None if it was refused, in a message that names the file and is short enough to read."""
    try:
        return read(content, **options)
    except semel.InvalidInput as error:
        assert str(error).startswith("file") and len(str(error)) < 1_000
        return None
