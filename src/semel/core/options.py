"""Refusing an option of the wrong type, by the annotation that it is declared with.

It looks only at types. Ranges and formats are for whatever reads the option.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections import abc
from collections.abc import Callable, Mapping
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from semel.core.durations import Duration
from semel.core.errors import InvalidInput
from semel.core.spelling import suggestion

F = TypeVar("F", bound=Callable[..., Any])

_SPOKEN: dict[object, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    Decimal: "a number",
    str: "text",
    bytes: "text",
    NoneType: "None",
    abc.Callable: "a function",
    type: "an exception class",
    **dict.fromkeys((dict, abc.Mapping), "a dict"),
    **dict.fromkeys((list, abc.Sequence, abc.Iterable), "a list"),
}
_PLURALS: dict[object, str] = {str: "text", int: "whole numbers", type: "exception classes"}
_DURATION = frozenset(get_args(Duration))


def checks_options(what: str) -> Callable[[F], F]:
    """Decorate a declaration, or a call that is rare enough for this to cost nothing."""

    def decorate(function: F) -> F:
        def check(args: tuple[Any, ...], given: Mapping[str, Any]) -> None:
            positional = function.__code__.co_varnames[: function.__code__.co_argcount]
            for name, value in (*zip(positional, args, strict=False), *given.items()):
                require_type(f"{what}: {name}", value, _annotation(function, name))

        @functools.wraps(function)
        def checked(*args: Any, **given: Any) -> Any:
            check(args, given)
            return function(*args, **given)

        @functools.wraps(function)
        async def checked_async(*args: Any, **given: Any) -> Any:
            check(args, given)
            return await function(*args, **given)

        return cast(F, checked_async if inspect.iscoroutinefunction(function) else checked)

    return decorate


@functools.lru_cache(maxsize=1024)
def _annotation(function: Callable[..., Any], name: str) -> Any:
    """One at a time, since others may name what is imported only for type checkers."""
    annotation = function.__annotations__.get(name, Any)
    if not isinstance(annotation, str):
        return annotation
    return eval(annotation, vars(sys.modules[function.__module__]))


def require_options(what: str, options: Mapping[str, Any], allowed: Any) -> None:
    """For `**options` that a TypedDict lists. It is left to their readers what None means."""
    known = allowed.__optional_keys__
    for name in options.keys() - known:
        hint = suggestion(name, known) or f"; the options are {', '.join(sorted(known))}"
        raise TypeError(f"{what}: there is no option {name!r}{hint}")
    for name, value in options.items():
        if value is not None:
            require_type(f"{what}: {name}", value, _annotations(allowed)[name])


_annotations = functools.cache(get_type_hints)


def require_type(what: str, value: object, annotation: Any) -> None:
    if _fits(value, annotation):
        return
    choices = _choices(annotation)
    spoken = list(dict.fromkeys(words for choice in choices for words in _spoken(choice)))
    if _DURATION.issubset(choices):
        others = (words for c in choices if c not in _DURATION for words in _spoken(c))
        spoken = ["seconds", "a timedelta", 'text such as "10m"', *others]
    spoken = [words for words in spoken if words != "None"]
    listed = " or ".join(filter(None, [", ".join(spoken[:-1]), spoken[-1]]))
    # Where text or a dict is wanted, what was given may be a secret.
    is_harmless = not any((get_origin(c) or c) in (str, dict, abc.Mapping) for c in choices)
    is_small = value is None or isinstance(value, bool) or _DURATION.issubset(choices)
    shown = f"{value!r:.80}" if is_harmless or is_small else f"this {type(value).__name__}"
    raise InvalidInput(f"{what} must be {listed}, not {shown}")


def _choices(annotation: Any) -> tuple[Any, ...]:
    if isinstance(annotation, TypeVar):
        return _choices(annotation.__bound__ or Any)
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _spoken(choice: Any) -> list[str]:
    kind, inside = get_origin(choice) or choice, get_args(choice)
    if kind is Literal:
        return [f'"{value}"' if isinstance(value, str) else str(value) for value in inside]
    if _SPOKEN.get(kind) == "a list":
        item = get_origin(inside[0]) or inside[0]
        return [f"a list of {_PLURALS.get(item) or _named(item)}"]
    return [_SPOKEN.get(kind) or f"an instance of {_named(kind)}"]


def _named(kind: type) -> str:
    return getattr(kind, "_spoken_as", f"{kind.__module__.partition('.')[0]}.{kind.__name__}")


def _fits(value: object, annotation: Any) -> bool:
    return any(_fits_choice(value, kind, inside) for kind, inside in _taken_apart(annotation))


@functools.lru_cache(maxsize=1024)
def _taken_apart(annotation: Any) -> list[tuple[Any, tuple[Any, ...]]]:
    return [(get_origin(choice) or choice, get_args(choice)) for choice in _choices(annotation)]


def _fits_choice(value: Any, kind: Any, inside: tuple[Any, ...]) -> bool:
    if kind is Any:
        return True
    if kind is Literal:
        return any(isinstance(value, type(each)) and value == each for each in inside)
    if kind is bool:  # 0 and 1, None, and NumPy's own truth values mean what they seem to
        is_flag = type(value).__name__ in ("bool", "bool_", "NoneType")
        return is_flag or (isinstance(value, int) and value in (0, 1))
    if kind in (int, float):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return is_number and (kind is float or value % 1 == 0)
    if kind is type:
        return isinstance(value, type) and issubclass(value, inside or object)
    if kind in (dict, abc.Mapping):
        return callable(getattr(value, "items", None)) and not isinstance(value, type)
    if kind in (list, abc.Sequence, abc.Iterable):
        if isinstance(value, str | bytes) or not isinstance(value, kind):
            return False
        # To look into an iterator would use it up.
        return not isinstance(value, abc.Collection) or all(_fits(v, inside[0]) for v in value)
    return isinstance(value, kind)
