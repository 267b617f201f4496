"""The kernel names no door. It calls whichever extensions the process has, inside its writes."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import semel
from semel import kernel
from semel.core.errors import NotAllowed
from semel.store import pruning, restoring
from semel.store.extensions import EXTENSIONS
from tests.support.scripted import connect, sql
from tests.support.waiting import reaches

SOURCE = Path(semel.__file__).parent
_DOORS_WORDS = {"plan", "inbox", "letter", "marker", "peer", "middleware", "connector"}
_DOORS_TABLES = re.compile(r"semel_(runs|resources|options|identity|message_bodies)")
_QUERY_PLANS = re.compile("plan_cache_mode=force_(generic|custom)_plan")
_STORED_BY_FORMAT_4 = "letter_dismissed"


def _names_and_strings(file):
    """All of a module but its comments and docstrings."""
    tree = ast.parse(file.read_text(encoding="utf-8"))
    prose = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Constant) and node in prose):
            yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


def _names_a_door(text):
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", _QUERY_PLANS.sub("", text))
    named = {word.lower().removesuffix("s") for word in words} & _DOORS_WORDS
    return bool(named or _DOORS_TABLES.search(text) or "semel.revert" in text)


def _mentions(files):
    return {
        (file.name, text)
        for file in files
        for text in _names_and_strings(file)
        if text != _STORED_BY_FORMAT_4 and _names_a_door(text)
    }


def test_the_kernels_source_names_no_door():
    files = [f for part in ("core", "store", "runtime") for f in (SOURCE / part).rglob("*.py")]
    assert _mentions([*files, SOURCE / "kernel.py"]) == set()
    assert _mentions([SOURCE / "app.py"])  # which joins them, so the search can find them


def test_a_process_without_an_app_has_the_doors_extensions_and_little_else_of_them():
    program = (
        "import sys; from semel.store.extensions import EXTENSIONS;"
        "print(*(type(each).__name__ for each in EXTENSIONS), *sys.modules)"
    )
    said = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert {"PlansExtension", "InboxExtension"} <= said
    assert not {"semel.inbox.source", "semel.inbox.door", "semel.plans.run", "pydantic"} & said


class Diary(kernel.Extension):
    """Writes a row for every callback, in the transaction that it is given."""

    breaks_on = None

    async def write(self, tx, entry):
        await tx.run("INSERT INTO diary SELECT count(*), ? FROM diary", entry)
        if entry == self.breaks_on:
            raise NotAllowed("the diary says no")

    def watches(self, part):
        return True

    async def on_state_change(self, transaction, part, records):
        for record in records:
            await self.write(transaction.tx, f"{record.key} {record.state}")

    async def on_new_token(self, tx, record):
        await self.write(tx, f"{record.key} has a new token")

    async def on_prune(self, tx, commands, *, forget):
        await self.write(tx, f"{len(commands)} pruned, forget={forget}")

    async def on_restore(self, transaction, actor):
        await self.write(transaction.tx, f"restored by {actor}")
        return ["Look at the diary."]


@pytest.fixture
def diary(url):
    sql(url, "CREATE TABLE diary (number integer, entry text)")
    kernel.add_extension(diary := Diary())
    yield diary
    EXTENSIONS.remove(diary)


def entries(url):
    with connect(url) as connection:
        return [row[0] for row in connection.execute("SELECT entry FROM diary ORDER BY number")]


def mark_for_the_door(draft):
    if draft.key == "watched":
        draft.door = {"diary": True}


async def test_a_door_hears_of_its_own_commands_and_of_the_whole_ledger(diary, app, url):
    @app.action
    async def pay(ctx, cents: int):
        if not cents:
            raise semel.Refused("nothing to pay")

    app._registry.on_draft.append(mark_for_the_door)
    async with app:
        transact = app._binding.engine.ledger.transact
        await pay.once("plain").run(1)
        await pay.once("watched").submit(0)
        await app.retry((await reaches(app, pay, "watched", "failed")).id, args={"cents": 1})
        await reaches(app, pay, "watched", "succeeded")
        await transact(lambda s: pruning.prune_batch(s.tx, s.now + 1))
        await transact(lambda s: pruning.prune_batch(s.tx, s.now + 1, forget_keys=True))
        restored = await transact(lambda s: restoring.mark_restored(s, "ann", None))
    assert restored.notes == ["Look at the diary."]
    assert [entry for entry in entries(url) if entry != "watched running"] == [
        *("watched pending", "watched failed", "watched has a new token"),
        *("watched pending", "watched succeeded"),
        *("2 pruned, forget=False", "2 pruned, forget=True", "restored by ann"),
    ]


async def test_a_callback_and_its_change_commit_together_or_not_at_all(diary, app, url):
    @app.action
    async def pay(ctx): ...

    app._registry.on_draft.append(mark_for_the_door)
    async with app.open(work=False):
        command = await pay.once("watched").submit()
        diary.breaks_on = "watched cancelled"
        with pytest.raises(NotAllowed, match="the diary says no"):
            await app.cancel(command.id)
        assert (await app.get(pay, "watched")).state == "pending"
    assert entries(url) == ["watched pending"]
