"""Waiting for something that another thread or process brings about."""

import asyncio
import inspect
import time

PATIENCE_SECONDS = 60  # only a failing test waits this long


async def eventually(condition, seconds=PATIENCE_SECONDS):
    """The first true value of `condition()`, which may be async."""
    give_up_at = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < give_up_at, "it never came true"
        await asyncio.sleep(0.01)


def eventually_sync(condition, seconds=PATIENCE_SECONDS):
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "it never came true"
        time.sleep(0.01)
    return value


async def reaches(app, action, key, state):
    """The command, once it is in this state."""

    async def there():
        command = await app.get(action, key)
        return command if command and command.state == state else None

    return await eventually(there)
