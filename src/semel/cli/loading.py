"""Finds the App that `file.py` or `module:attribute` names."""

import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from semel.app import App
from semel.core.errors import InvalidInput
from semel.runtime.invoke import describe


def _split(spec: str) -> tuple[str, str]:
    place, _, attribute = spec.rpartition(":") if ":" in Path(spec).name else (spec, "", "")
    return place, attribute


def file_of(spec: str) -> Path | None:
    """The source of an app that has been loaded."""
    place, _ = _split(spec)
    file = place if place.endswith(".py") else getattr(sys.modules.get(place), "__file__", None)
    return Path(file) if file else None


def load_app(spec: str) -> App:
    place, attribute = _split(spec)
    is_file = place.endswith(".py")
    if is_file and not os.path.isfile(place):
        raise InvalidInput(f"{place}: there is no such file")
    if not is_file and not all(part.isidentifier() for part in place.split(".")):
        raise InvalidInput(f"APP must be file.py or module:attribute, not {spec!r}")
    try:
        module = _run_file(Path(place).resolve()) if is_file else _import(place)
    except (Exception, SystemExit) as error:  # a script's own exit status must not pass for ours
        raise fault_in_app(error, place) from None
    apps = {name: value for name, value in vars(module).items() if isinstance(value, App)}
    if attribute in apps or (not attribute and "app" in apps):
        return apps[attribute or "app"]
    if not attribute and len(set(apps.values())) == 1:
        return next(iter(apps.values()))
    missing = f"no semel.App called {attribute}" if attribute else "no single semel.App"
    choices = " or ".join(f"{place}:{name}" for name in apps)
    raise InvalidInput(f"{place} has {missing}" + (f"; write {choices}" if apps else ""))


def fault_in_app(error: BaseException, place: str) -> InvalidInput:
    return InvalidInput(f"{_where(error) or place}: {describe(error)}")


def _import(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)


def _run_file(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))
    # Use the file's own name, so that files beside it can import it, unless that name is taken.
    name = f"_semel_app_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _where(error: BaseException) -> str | None:
    """The deepest line of the user's own code."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}"
    ours = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
    theirs = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    return f"{theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else None
