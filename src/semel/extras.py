"""Optional libraries: one that is missing is named by its extra, and none loads before its use."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from typing import Any

from semel.core.errors import missing_extra


def require(feature: str, extra: str, *libraries: str) -> None:
    if any(importlib.util.find_spec(library) is None for library in libraries):
        raise missing_extra(feature, extra)


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Without importing the module: one that nobody has imported cannot have made the value."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def load(package: str, name: str, homes: Mapping[str, tuple[str, ...]]) -> Any:
    """For a package's `__getattr__`. A home is a module, then any extra and its libraries."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    module, *needs = homes[name]
    if needs:
        require(f"{package}.{name}", *needs)
    return getattr(importlib.import_module(f"{package}.{module}"), name)
