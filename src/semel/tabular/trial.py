"""Opening a spreadsheet in another process first, to see whether it is safe to open in this one.

The library builds each sheet whole, and ends its process when memory runs out. A file of a
kilobyte can ask for that, by repeating a long cell, and it would take a server's worker with it.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys

from semel.core.errors import InvalidInput
from semel.tabular.files import Copy

MEMORY_BYTES = 4 * 1024**3
LONGEST_SECONDS = 300

# It imports nothing of semel's, which would take longer than most files do.
_PROGRAM = """
import json, sys
sys.path[:], name, most_bytes = json.loads(sys.argv[1])
from python_calamine import CalamineWorkbook, SheetVisibleEnum
try:
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
except (ImportError, ValueError, OSError):
    pass
print("[]", flush=True)
try:
    book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    for about in book.sheets_metadata:
        if about.name == name or (not name and about.visible == SheetVisibleEnum.Visible):
            print(json.dumps([about.name[:80], *(book.get_sheet_by_name(about.name).end or ())]))
except MemoryError:
    raise
except Exception:
    pass
"""


def last_cells(copy: Copy, sheet: str | None) -> list[tuple[str, int, int]]:
    """The name, last row and last column of each sheet that will be read, counted from 0.

    An ordinary fault of the file is left for the reader to meet and to name.
    """
    paths = [path for path in sys.path if isinstance(path, str)]
    command = [sys.executable, "-I", "-S", "-c", _PROGRAM, json.dumps([paths, sheet, MEMORY_BYTES])]
    try:
        done = subprocess.run(
            command,
            stdin=copy.rewound(),
            capture_output=True,
            timeout=LONGEST_SECONDS,
            env={**os.environ, "RUST_BACKTRACE": "0"},
        )
    except subprocess.TimeoutExpired:
        raise InvalidInput(f"opening it takes over {LONGEST_SECONDS} s; save it as CSV") from None
    except (OSError, ValueError, TypeError):  # as where Python is embedded in another program
        return []
    if not done.stdout.startswith(b"[]"):
        return []
    if b"PanicException" in done.stderr:
        raise InvalidInput("it cannot be read as xlsx, ods or xls (it is damaged)")
    if done.returncode:
        raise InvalidInput(
            f"opening it takes more than {MEMORY_BYTES:,} bytes of memory; save it as CSV"
        )
    return [tuple(found) for found in map(json.loads, done.stdout.splitlines()) if found[1:]]
