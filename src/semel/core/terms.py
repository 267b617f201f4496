"""The part of an action's declaration that is stored with its commands.

Recovery and people's decisions run in processes that may not have the action's code.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

from semel.core.stored import read_fields

FOR_EVER_SECONDS = 1e12


@dataclass(frozen=True)
class Terms:
    timeout: float = 30.0
    max_attempts: int = 5
    window: float = 0.0  # how long the target remembers a token; 0 if it does not deduplicate
    prepares: bool = False
    workflow: bool = False
    version: int = 1  # of a workflow's code
    approval: bool = False
    people: int = 0  # how many named people an approval takes; 0 if anyone's will do
    undo: bool = False  # an action has an undo; a workflow undoes its steps unless it succeeds
    ignore_doubt: bool = False
    resend: bool = False
    checks_first: bool = False  # it resends, but has a check to ask before that
    pause_after: int = 0
    secret_result: bool = False  # masked whole, at no cost to the write that stores it

    @cached_property
    def text(self) -> str:
        stated = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        return json.dumps(stated, separators=(",", ":"))

    def stricter(self, current: Terms | None) -> Terms:
        """What may be assumed when the code has changed since these terms were recorded."""
        if current is None or current == self:
            return self
        return replace(
            self,
            window=min(self.window, current.window),
            resend=self.resend and current.resend,
            checks_first=self.checks_first or current.checks_first,
            prepares=self.prepares and current.prepares,
            workflow=self.workflow and current.workflow,
        )


@lru_cache(maxsize=1024)
def parse_terms(text: str) -> tuple[Terms, str | None]:
    return read_fields(Terms, text)
