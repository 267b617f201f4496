"""Copies the C# bridge and the ServUO plugin into a shard's folder."""

from collections.abc import Iterator
from pathlib import Path

from semel import InvalidInput
from semel_uo.files import Folder, shard_folder

_PACKAGE = Path(__file__).parent
_SETTINGS = "Semel.cfg"


def install(folder: Folder) -> Iterator[str]:
    """A line for each thing done. The owner's settings are kept, and the code is replaced."""
    shard, bridges = shard_folder(folder), _bridges()
    if not (shard / "Scripts").is_dir():
        raise InvalidInput(f"{shard} is no ServUO folder: it has no Scripts")
    try:
        yield _replace_code(bridges / "csharp", shard / "Scripts/Semel/Bridge")
        yield _replace_code(bridges / "servuo", shard / "Scripts/Semel/Plugin")
        if (settings := shard / "Config" / _SETTINGS).exists():
            yield f"Kept {settings}."
        else:
            settings.parent.mkdir(exist_ok=True)
            settings.write_bytes((bridges / "servuo" / _SETTINGS).read_bytes())
            yield f"Wrote {settings}. Writes are off until you set Writes=true there."
    except OSError as error:
        raise InvalidInput(f"{error.filename or shard}: {error.strerror}") from None


def _bridges() -> Path:
    """A wheel holds them inside the package, and a checkout at its root."""
    return (
        _PACKAGE / "bridges" if (_PACKAGE / "bridges").is_dir() else _PACKAGE.parents[1] / "bridges"
    )


def _replace_code(source: Path, target: Path) -> str:
    wanted = {path.name: path.read_bytes() for path in source.glob("*.cs")}
    target.mkdir(parents=True, exist_ok=True)
    found = {path.name: path.read_bytes() for path in target.glob("*.cs")}
    if found == wanted:  # touching a script would make ServUO compile them all again
        return f"{target} is up to date."
    for name, code in wanted.items():
        (target / name).write_bytes(code)
    # ServUO compiles every script, so one left from another version could stop it from starting.
    for name in (strays := sorted(found.keys() - wanted.keys())):
        (target / name).replace(target / f"{name}.old")
    set_aside = f", and added .old to the names of {', '.join(strays)}" if strays else ""
    return f"Copied {len(wanted)} files to {target}{set_aside}."
