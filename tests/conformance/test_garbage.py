"""A finished command is freed at once. Left to the garbage collector, it costs far more."""

import gc

import pytest

from semel.core.record import Record


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


async def test_finished_commands_are_in_no_reference_cycle(app, no_collector):
    @app.action
    async def echo(ctx, number: int) -> int:
        return number

    async with app:
        for number in range(30):
            await echo.once(f"freed-{number}").run(number)
        kept = [r for r in gc.get_objects() if type(r) is Record and r.key.startswith("freed-")]
    assert len(kept) < 10  # the writers may still hold their last batches
