"""What the faces say of a statement's files and of a report's lists."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from semel.statements.formats.files import Files

# The `{}` is filled with "stop" or "try again", as the person chooses.
MEANINGS = {
    "happened": "in doubt, and on the statement: they succeed",
    "did_not_happen": "in doubt, and not on a statement that covers them: they {}",
    "undecided": "the statement cannot tell: they stay as they are",
    "agreed": "succeeded, and on the statement",
    "missing": "succeeded, but not on the statement: for a person",
    "contradicted": "ruled out, but on the statement: they succeed, flagged as conflicts",
    "twice": "on the statement more than once: for a person",
    "differs": "on the statement, but not as the ledger has them: for a person",
    "unknown": "lines that belong to no command: for a person",
}


def about_the_files(files: Files, when: Callable[[float], str]) -> Iterator[str]:
    """Once they have been read. `when` spells a moment."""
    statement = files.statement
    if statement.incomplete:
        yield f"{statement.incomplete} So nothing follows from what it lacks."
    elif statement.covers:
        spans = ", and ".join(f"{when(start)} to {when(end)}" for start, end in statement.covers)
        yield f"It covers {spans}."
    elif not files.lacks_zone:
        yield "It does not say what it covers, so nothing follows from what it lacks; see --covers."
    if files.lacks_zone:
        yield "Its times have no zone, so only what holds in every zone counts; see --timezone."
    compared = ", ".join(f"{name} with {source}" for name, source in files.compared.items())
    yield f"Compared: {compared}." if compared else "No argument is compared; see --column."
    if count := files.opposite:
        yield f"In the other direction: {count:,} line{'s' * (count != 1)}; see --direction."
