"""A file system of the run's own, which can be made really full."""

import contextlib
import errno
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

_SLACK_BYTES = 8 * 2**20  # for what is written between measuring and shrinking
_ROOMY = "50%"  # of memory, as a ceiling: a tmpfs takes only what it holds


def _mount(*args: object) -> bool:
    try:
        return subprocess.run(["mount", *map(str, args)], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class Disk:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._ballast = path / "ballast"

    def shrink(self) -> None:
        while not self._resize(shutil.disk_usage(self.path).used + _SLACK_BYTES):
            if not self._resize(_ROOMY):
                raise OSError(f"{self.path} cannot be resized")

    def fill(self) -> None:
        """Take every free block, including those freed since the last call."""
        with self._ballast.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self) -> None:
        self._ballast.unlink(missing_ok=True)
        self._resize(_ROOMY)

    def _resize(self, size: object) -> bool:
        return _mount("-o", f"remount,size={size}", self.path)


@contextlib.contextmanager
def mounted(path: Path) -> Iterator[Disk | None]:
    """None where we may not mount."""
    if not _mount("-t", "tmpfs", "-o", f"size={_ROOMY}", "semel-torture", path):
        yield None
        return
    try:
        yield Disk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
