"""Lists what programs can rely on: Python names, commands, routes and the like, with their parts.

python -m tests.release.surface > tests/release/surface.txt
"""

import enum
import importlib
import inspect
import logging
import re
import sys
import typing
from pathlib import Path

import click

import _semel_pytest
import semel
from semel.cli import main
from semel.modules.module import ENTRY_POINTS
from semel.observe.collector import _METRICS
from semel.web import create_api

PACKAGES = (
    "semel.agents",
    *("semel", "semel.connectors", "semel.inbox", "semel.link", "semel.observe", "semel.testing"),
    *("semel.web", "semel_uo"),
)
_PROTOCOLS = ("__aenter__", "__await__", "__call__", "__enter__", "__iter__")
# Users read these, and their constructors are private.
_HANDED_OUT = ("Atlas", "Clock", "CrashReport", "Creature", "Landmark", "Region", "Request")


def surface():
    """Each name with its parts. A later release may add parts and names, and drop none."""
    found = _Python().names() | dict(_commands(main, "semel")) | _routes() | _other_names()
    return dict(sorted(found.items()))


def _other_names():
    sources = (path.read_text() for path in Path(semel.__file__).parents[1].glob("semel*/**/*.py"))
    variables = {name for text in sources for name in re.findall(r'"(SEMEL_[A-Z_]+)"', text)}
    fixtures = [name for name in vars(_semel_pytest) if name.startswith("semel_")]
    return {
        **{f"environment {name}": [] for name in variables},
        **{f"fixture {name}": [] for name in fixtures},
        **{f"metric semel_{name}": [kind] for name, (kind, _) in _METRICS.items()},
        f"entry point {ENTRY_POINTS}": [],
    }


def _ours(thing):
    return getattr(thing, "__module__", "").startswith("semel")


def _classes_named_in(annotation, owner):
    """Annotations are text, and may name what is imported only for type checkers."""
    loaded = [sys.modules[owner.__module__]]
    loaded += [module for name, module in sorted(sys.modules.items()) if name.startswith("semel")]
    for word in re.findall(r"\b[A-Z]\w+", str(annotation)):
        found = next((vars(m)[word] for m in loaded if word in vars(m)), None)
        if inspect.isclass(found) and _ours(found):
            yield found


class _Python:
    """A class that is not exported, but handed to users, is named by the way to it."""

    def __init__(self):
        self._found, self._seen, self._waiting = {}, set(), []

    def names(self):
        for package in map(importlib.import_module, PACKAGES):
            for name in [
                *package.__all__,
                *(["Client", "__version__"] if package is semel else []),
            ]:
                self._export(f"{package.__name__}.{name}", getattr(package, name))
        self._waiting.append(("semel.App.sync", type(semel.App("surface").sync)))
        for path, kind in self._waiting:
            if kind not in self._seen:
                self._seen.add(kind)
                self._members(path, kind)
        return self._found

    def _export(self, path, thing):
        self._found[path] = []
        if inspect.isfunction(thing):
            self._function(path, thing)
        elif inspect.isclass(thing) and _ours(thing):
            self._seen.add(thing)
            self._members(path, thing)
            bases = [base.__name__ for base in thing.__mro__[1:]]
            if issubclass(thing, enum.Enum):
                self._found[path] = [member.value for member in thing]
            elif issubclass(thing, BaseException):
                self._found[path] = [f"is-{b}" for b in bases if b in [*semel.__all__, "Exception"]]
            if _made_by_users(thing):
                self._found[path] += _parameters(thing)

    def _function(self, path, function):
        self._found[path] = ["async"] * inspect.iscoroutinefunction(function) + _parameters(
            function
        )
        self._follow(f"{path}()", function.__annotations__.get("return"), function)

    def _follow(self, path, annotation, owner):
        self._waiting += [(path, kind) for kind in _classes_named_in(annotation, owner)]

    def _members(self, path, kind):
        for base in filter(_ours, reversed(kind.__mro__)):
            annotations = vars(base).get("__annotations__", {})
            assigned = re.findall(r"\bself\.(\w+)(?:, self\.\w+)*(?::[^=\n]+)? = ", _source(base))
            for name in sorted({*vars(base), *annotations, *assigned}):
                if name.startswith("_") and name not in _PROTOCOLS:
                    continue
                member, here = inspect.getattr_static(kind, name, None), f"{path}.{name}"
                member = getattr(member, "__func__", member)
                getter = getattr(member, "fget", None) or getattr(member, "func", None)
                self._found[here] = []
                if getter is not None:
                    self._follow(here, getter.__annotations__.get("return"), getter)
                elif inspect.isfunction(member) and not name.startswith("_"):
                    self._function(here, member)
                else:
                    self._follow(here, annotations.get(name), base)


def _source(kind):
    return inspect.getsource(vars(kind)["__init__"]) if _has_own_source(kind) else ""


def _has_own_source(kind):
    init = vars(kind).get("__init__")
    return inspect.isfunction(init) and init.__code__.co_filename.endswith(".py")


def _made_by_users(kind):
    handed_out = (semel.Action, semel.Command, semel.Context, semel.Error, enum.Enum)
    pythons_own = (logging.Filter, logging.Formatter)
    return not issubclass(kind, handed_out + pythons_own) and kind.__name__ not in _HANDED_OUT


def _parameters(function):
    """`1:key` may be given by position, and `wait=None` has a default."""
    every = inspect.signature(function).parameters.values()
    parameters = [p for p in every if p.name not in ("self", "cls")]
    parts = []
    for position, p in enumerate(parameters, start=1):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            parts += _options_of(function) or ["*" if p.kind is p.VAR_POSITIONAL else "**"]
        elif not p.name.startswith("_"):
            plain = isinstance(p.default, bool | int | float | str | None)
            default = "" if p.default is p.empty else f"={p.default!r}" if plain else "=..."
            name = "" if p.kind is p.POSITIONAL_ONLY else p.name
            parts.append(f"{position}:" * (p.kind is not p.KEYWORD_ONLY) + name + default)
    return [part.replace(" ", "_") for part in parts]


def _options_of(function):
    """The keys of `**options: Unpack[...]`, on the function or one of its overloads."""
    function = function.__init__ if inspect.isclass(function) else function
    forms = [function, *typing.get_overloads(function)] if inspect.isfunction(function) else []
    annotations = [form.__annotations__.get("options") for form in forms]
    kinds = [k for a in annotations if "Unpack" in str(a) for k in _classes_named_in(a, function)]
    return sorted({f"{name}=..." for kind in kinds for name in kind.__annotations__})


def _commands(command, path):
    parts, context = [], click.Context(command)
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    parts += [
        f"{position}:{p.metavar or p.name.upper()}" for position, p in enumerate(arguments, start=1)
    ]
    for option in (p for p in command.params if isinstance(p, click.Option) and not p.hidden):
        parts += [*option.opts, *option.secondary_opts]
        parts += [f"{option.opts[0]}={choice}" for choice in getattr(option.type, "choices", ())]
    yield f"$ {path}", parts
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(command.get_command(context, name), f"{path} {name}")


def _routes():
    api = create_api(semel.App("surface"))
    description = api.openapi()
    schemas = description["components"]["schemas"]

    def fields(schema, prefix, inside=()):
        if isinstance(schema, list):
            return {name for part in schema for name in fields(part, prefix, inside)}
        if not isinstance(schema, dict):
            return set()
        if ref := schema.get("$ref"):
            name = ref.rpartition("/")[2]
            return set() if name in inside else fields(schemas[name], prefix, (*inside, name))
        if properties := schema.get("properties"):
            nested = (fields(s, f"{prefix}{name}.", inside) for name, s in properties.items())
            return {prefix + name for name in properties}.union(*nested)
        return fields(list(schema.values()), prefix, inside)

    undescribed = {
        f"GET {api.url_path_for('describe')}": [],
        f"GET {api.url_path_for('metrics')}": [],
        f"POST {api.url_path_for('inbox', name='{name}')}": [],
        f"POST {api.url_path_for('message-marker')}": [],
    }
    return undescribed | {
        f"{method.upper()} {path}": [
            *(f"{p['in']}:{p['name']}" for p in route.get("parameters", ())),
            *sorted(fields(route.get("requestBody"), "body:")),
            *sorted(fields([r for s, r in route["responses"].items() if s < "3"], "")),
        ]
        for path, methods in description["paths"].items()
        for method, route in methods.items()
    }


if __name__ == "__main__":
    for name, parts in surface().items():
        print(name, *["|", *parts] if parts else ())
