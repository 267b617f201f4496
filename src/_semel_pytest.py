"""semel's pytest plugin.

pytest loads it into every project that has semel installed. So it stands outside the package,
imports semel only once a test asks for a fixture, and has no hook, option or marker.
"""

from __future__ import annotations

import functools
import inspect
import unittest
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from semel import App
    from semel.testing import Clock


@pytest.fixture
def semel_app() -> App:
    """Define this fixture yourself: it returns the semel.App that `semel_clock` opens."""
    pytest.fail(
        "semel_clock needs to know your app. Add this to conftest.py:\n\n"
        "@pytest.fixture\ndef semel_app():\n    return app",
        pytrace=False,
    )


@pytest.fixture
def semel_deps() -> Any:
    """Define this fixture to give handlers `ctx.deps`, instead of running the app's lifespan."""
    from semel.runtime.binding import NOT_GIVEN

    return NOT_GIVEN


@pytest.fixture
def semel_clock(request: pytest.FixtureRequest, semel_app: App, semel_deps: Any) -> Iterator[Clock]:
    """Opens `semel_app` on a temporary ledger, and gives the clock that moves its time."""
    from semel.testing import sandbox
    from semel.testing.sandboxes import halves_of

    box, test = sandbox(semel_app, deps=semel_deps), request.node.obj
    # unittest runs its async tests itself, and would pass by the wrapper below.
    if not inspect.iscoroutinefunction(test) or isinstance(request.instance, unittest.TestCase):
        with box as clock:
            yield clock
        return

    diverted, working = halves_of(box)

    # Async handlers belong on the test's own loop, whichever plugin provides that.
    @functools.wraps(test)
    async def test_with_worker(*args: Any, **kwargs: Any) -> Any:
        async with working():
            return await test(*args, **kwargs)

    with diverted as clock, pytest.MonkeyPatch.context() as patch:
        patch.setattr(request.node, "obj", test_with_worker)
        yield clock
