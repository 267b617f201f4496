from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """What one run is asked to do. `__main__` explains each field."""

    store: str
    kills: int
    commands: int
    minutes: float
    rate: float
    seed: int
    soak: bool
    stand_in_disk: bool
    flaws: frozenset[str]
    settle_seconds: float
    keep: bool
