"""The payload of `uo.champ.boss.killed`."""

from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import TypedDict


class Damage(TypedDict):
    player: str
    amount: int


def _highest_first(table: list[Damage]) -> list[Damage]:
    return sorted(table, key=lambda row: -row["amount"])


class Kill(TypedDict):
    boss: str
    damage: Annotated[list[Damage], Field(default_factory=list), AfterValidator(_highest_first)]
    killer: NotRequired[str]
    region: NotRequired[str]
    facet: NotRequired[str]
    x: NotRequired[int]
    y: NotRequired[int]


def _without_blanks(fields: Any) -> Any:
    """A plan would put a null into its text, and players would hear "slain by null"."""
    if not isinstance(fields, dict):
        return fields
    stated = {name: value for name, value in fields.items() if value not in (None, "")}
    if isinstance(table := stated.get("damage"), list):  # one nameless row must not lose the kill
        stated["damage"] = [row for row in table if not isinstance(row, dict) or row.get("player")]
    return stated


BossKilled = Annotated[Kill, BeforeValidator(_without_blanks)]
