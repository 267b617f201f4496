"""Joins every semel app in the process to the Django project."""

from __future__ import annotations

import sys
from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created

from semel.django import connections, settings
from semel.runtime.binding import Binding, for_every_binding, set_default_url
from semel.runtime.invoke import Around


class SemelConfig(AppConfig):
    name = "semel.django"
    label = "semel"

    def ready(self) -> None:
        set_default_url(settings.ledger_url)
        for_every_binding(_look_after)
        connection_created.connect(_notice_tests)


def _look_after(binding: Binding) -> None:
    binding.registry.arounds.insert(0, _FRESH_CONNECTIONS)
    binding.before_choosing_url = _notice_tests


def _notice_tests(**_: Any) -> None:
    """Django has no signal for the start of a test run, but each begins by connecting."""
    utils = sys.modules.get("django.test.utils")
    if utils is not None and hasattr(utils._TestState, "saved_data"):  # noqa: SLF001
        from semel.django import under_test

        under_test.begin()


_FRESH_CONNECTIONS = Around(lambda: connections.around_an_attempt())
