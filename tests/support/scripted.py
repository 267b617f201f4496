"""An action that follows a script, and a stand-in for a target that counts its effects."""

import asyncio
import contextlib
import sqlite3

import psycopg
import pytest

import semel


class Target:
    def __init__(self):
        self.calls = []  # the token of every attempt
        self.effects = []


def acts_then(error):
    """A step in which the target acts, and the handler raises all the same."""
    return ("acts", error)


def lost_reply():
    return acts_then(ConnectionResetError("reply lost"))


def scripted(app, *steps, threaded=False, **options):
    """Declare `pay`. Each attempt raises the next step; when none is left, it acts and returns."""
    target, left = Target(), list(steps)

    def in_a_thread(ctx, cents: int = 1) -> str:
        target.calls.append(ctx.token)
        step = left.pop(0) if left else acts_then(None)
        if isinstance(step, tuple):
            target.effects.append(cents)
            step = step[1]
        if step is not None:
            raise step
        return f"receipt-{len(target.effects)}"

    async def on_the_loop(ctx, cents: int = 1) -> str:
        return in_a_thread(ctx, cents)

    declare = app.action(**{"name": "pay", "backoff": 0, **options})
    return declare(in_a_thread if threaded else on_the_loop), target


async def ends(kind, action, key="k", **arguments):
    """The command carried by the error that running it must raise."""
    with pytest.raises(kind) as caught:
        await action.once(key).run(**arguments)
    return caught.value.command


async def in_doubt(action, key="k"):
    return await ends(semel.InDoubt, action, key)


def outcomes(command):
    return [attempt.outcome for attempt in command.attempts]


async def for_ever():
    await asyncio.Event().wait()


def connect(url):
    """Another program's connection to the ledger's database."""
    if url.startswith("sqlite"):
        path = url.removeprefix("sqlite:///")
        return contextlib.closing(sqlite3.connect(path, isolation_level=None, timeout=60))
    return psycopg.connect(url, autocommit=True)


def sql(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
