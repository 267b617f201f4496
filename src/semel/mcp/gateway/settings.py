"""The gateway's file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)

from semel.core.durations import seconds
from semel.core.errors import InvalidInput
from semel.core.spelling import no_such
from semel.plans.source import SOURCE_BYTES, Source, Unreadable

Treatment = Literal["guard", "approve", "read", "hide"]
MOST_SERVERS = 64
_ARGUMENT = re.compile(r"\$\{args\.([^{}]+)\}")
_VARIABLE = re.compile(r"\$\{env\.(\w+)\}")


def _from_environment(text: SecretStr) -> SecretStr:
    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ValueError(f"the environment variable {found[1]} is not set")
        return os.environ[found[1]]

    return SecretStr(_VARIABLE.sub(value, text.get_secret_value()))


def _amount(given: Any) -> Any:
    is_number = isinstance(given, int | float) and not isinstance(given, bool)
    if not (given >= 0 if is_number else isinstance(given, str) and _ARGUMENT.fullmatch(given)):
        raise ValueError('it must be a number, zero or more, or as in "${args.cents}"')
    return given


Secret = Annotated[SecretStr, AfterValidator(_from_environment)]
Seconds = Annotated[Any, AfterValidator(lambda given: seconds(given, "it", positive=True))]
Text = Annotated[str, Field(min_length=1)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_options(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in given if isinstance(given, dict) else ():
            if name not in known:
                raise ValueError(no_such("option", name, known))
        return given


class ServerSettings(_Part):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: dict[str, Secret] = {}
    url: Secret | None = None
    headers: dict[str, Secret] = {}
    prefix: str = ""  # before the names of its tools and prompts

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("a server has either a command or a url")
        if self.headers if self.command else self.env:
            raise ValueError("env goes with a command, and headers go with a url")
        return self


class ToolSettings(_Part):
    treat: Treatment = "guard"
    cost: dict[str, Annotated[Any, AfterValidator(_amount)]] = {}
    repeat: Literal["allow", "approve"] = "allow"
    refused: list[Text] = []
    same: list[str] | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _from_one_word(cls, given: Any, read: Callable[[Any], ToolSettings]) -> ToolSettings:
        tool = read({"treat": given} if isinstance(given, str) else given)
        if not tool.is_guarded and (others := tool.model_fields_set - {"treat"}):
            raise ValueError(f"{min(others)} has no effect with treat: {tool.treat}")
        return tool

    @property
    def is_guarded(self) -> bool:
        return self.treat in ("guard", "approve")

    @property
    def priced_by(self) -> dict[str, list[str]]:
        """By budget, the path of the argument that is its cost."""
        found = {name: _ARGUMENT.fullmatch(str(amount)) for name, amount in self.cost.items()}
        return {name: match[1].split(".") for name, match in found.items() if match}

    def costs(self, /, **arguments: Any) -> Mapping[str, Any]:
        amounts = dict(self.cost)
        for budget, path in self.priced_by.items():
            amounts[budget] = arguments
            for step in path:
                holder = amounts[budget]
                amounts[budget] = holder.get(step) if isinstance(holder, dict) else None
        return amounts


class _Window(_Part):
    window: Seconds


class _Conversation(_Part):
    meta: Text = "semel/conversation"
    otherwise: _Window | None = Field(default=None, alias="else")


class Settings(_Part):
    name: Text = "gateway"
    servers: Annotated[dict[str, ServerSettings], Field(min_length=1, max_length=MOST_SERVERS)]
    conversation: _Conversation = _Conversation()
    budgets: dict[str, Annotated[float, Field(ge=0, strict=True)]] = {}
    timeout: Seconds = 300.0
    default: Treatment = "guard"
    tools: dict[str, ToolSettings] = {}

    def of(self, tool: str) -> ToolSettings:
        return self.tools.get(tool) or ToolSettings.model_construct(treat=self.default)


class File:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open(encoding="utf-8-sig") as file:
                self._source = Source(file.read(SOURCE_BYTES + 1), "the gateway's file")
            self.settings = Settings.model_validate(self._source.data)
        except OSError as error:
            raise InvalidInput(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InvalidInput(f"{path}: it is not UTF-8 text") from None
        except Unreadable as error:
            raise InvalidInput(f"{path}, line {error.line}: {error}") from None
        except ValidationError as error:
            fault = error.errors()[0]  # its input is not quoted, as that may be a secret
            raise self.fault(fault["loc"], fault["msg"].removeprefix("Value error, ")) from None
        self._require_budgets_that_bind()

    def fault(self, place: tuple[str | int, ...], cause: str) -> InvalidInput:
        where = f"{'.'.join(map(str, place))}: " if place else ""
        return InvalidInput(f"{self.path}, line {self._source.line_of(place)}: {where}{cause}")

    def _require_budgets_that_bind(self) -> None:
        tools, budgets = self.settings.tools, self.settings.budgets
        for name, tool in tools.items():
            for budget in tool.cost.keys() - budgets.keys():
                raise self.fault(("tools", name, "cost"), no_such("budget", budget, budgets))
        for budget in budgets.keys() - {name for tool in tools.values() for name in tool.cost}:
            raise self.fault(("budgets", budget), "no tool has a cost in it, so it binds nothing")
