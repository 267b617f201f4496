"""Where alerts go. An address holds a secret, so the ledger and the log only get its name."""

from __future__ import annotations

import logging
import re
from typing import Any

from semel import extras
from semel.core import identity
from semel.core.errors import InvalidInput

MOST_ADDRESSES = 20


class Address:
    def __init__(self, url: str, place: str) -> None:
        extras.require("Sending alerts", "alerts", "apprise")
        import apprise

        # At lower levels it logs whole requests, with their tokens.
        logging.getLogger("apprise").setLevel(logging.CRITICAL)
        scheme = re.match(r"[A-Za-z0-9]{1,20}://", url)
        self.id = identity.text_digest(url)[:8]
        self.name = f"{scheme[0] if scheme else ''}… ({self.id})"
        self._service: Any = apprise.Apprise()
        if not self._service.add(url):
            raise InvalidInput(
                f"{place}: apprise cannot send to {self.name}; write an address such as "
                "slack://TOKEN/#channel or mailtos://USER:PASSWORD@example.com"
            )

    def __repr__(self) -> str:
        return self.name

    def send(self, title: str, body: str) -> bool:
        """Whether the service took it. It blocks."""
        # As plain text, which apprise escapes for a service that takes markup.
        return bool(self._service.notify(body, title, notify_type="warning", body_format="text"))
