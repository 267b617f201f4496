"""A command's arguments. One that is malformed refuses the command."""

from typing import Any

from semel.link import Refusal


def text(args: dict[str, Any], name: str) -> str:
    if not isinstance(value := args.get(name), str) or not value:
        raise Refusal(f"{name} must be text", 400)
    return value


def texts(args: dict[str, Any], name: str) -> list[str]:
    values = args.get(name)
    if not (isinstance(values, list) and values and all(isinstance(v, str) for v in values)):
        raise Refusal(f"{name} must be a list of one or more texts", 400)
    return values


def whole(args: dict[str, Any], name: str, least: int, most: int) -> int:
    if type(value := args.get(name)) is not int or not least <= value <= most:
        raise Refusal(f"{name} must be a whole number from {least} to {most}", 400)
    return value
