"""Lays a command's attempts and evidence along one line of time."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from semel.core.command import ATTEMPT_EVENTS, Command, Event, record_of
from semel.core.rule import State

MOST_TRACKS = 25
_QUICK_SECONDS = 0.05
_ATTEMPT_EVENTS = {**ATTEMPT_EVENTS, "noted": "left a note"}
# A workflow has no effect of its own, and "did nothing" would seem to speak of its children.
_PASS_EVENTS = {**_ATTEMPT_EVENTS, "happened": "finished", "nothing": "ended"}
_TONES = {
    "happened": "succeeded",
    "nothing": "cancelled",
    "unknown": "in_doubt",
    "conflict": "failed",
    "began": "running",
    "entered": "running",
    **dict.fromkeys(("approved", "resolved", "retried", "corrected", "dismissed"), "held"),
}


class TimelineItem(NamedTuple):
    at: float
    tone: str
    heading: str
    actor: str | None
    text: str | None


class Track(NamedTuple):
    name: str
    tone: str
    outcome: str
    began_at: float
    ended_at: float


class Timeline(NamedTuple):
    entries: list[TimelineItem]
    tracks: list[Track]
    places: dict[float, float]  # of each moment, in percent


def _entry(event: Event, noun: str, verbs: dict[str, str]) -> TimelineItem:
    heading = event.event.capitalize().replace("_", " ")
    if event.attempt is not None and event.event in verbs:
        heading = f"{noun} {event.attempt} {verbs[event.event]}"
    text = None if event.text == f"{heading} by {event.actor}." else event.text
    text = text and text.removeprefix(f"{heading} by {event.actor}: ")
    tone = _TONES.get(event.event, "pending")
    return TimelineItem(event.at.timestamp(), tone, heading, event.actor, text)


def timeline_of(command: Command, now: float) -> Timeline:
    is_workflow, tracks = record_of(command).terms.workflow, []
    noun, verbs = ("Pass", _PASS_EVENTS) if is_workflow else ("Attempt", _ATTEMPT_EVENTS)
    for attempt in command.attempts[-MOST_TRACKS:]:
        tone, outcome = (
            _TONES[attempt.outcome],
            verbs[attempt.outcome] if is_workflow else attempt.outcome,
        )
        if attempt.ended_at is None and command.state == State.RUNNING:
            tone, outcome = "running", "Under way"
        began_at = attempt.began_at.timestamp()
        ended_at = attempt.ended_at.timestamp() if attempt.ended_at else max(now, began_at)
        tracks.append(Track(f"{noun} {attempt.number}", tone, outcome, began_at, ended_at))
    entries = [_entry(event, noun, verbs) for event in command.history]
    moments = {entry.at for entry in entries} | {at for track in tracks for at in track[-2:]}
    return Timeline(entries, tracks, places_of(sorted(moments)))


def places_of(moments: list[float]) -> dict[float, float]:
    """Gaps are drawn on a log scale, so that hours in doubt leave room for quick attempts."""
    gaps = [0.5 + math.log1p((b - a) / _QUICK_SECONDS) for a, b in itertools.pairwise(moments)]
    whole, reached = sum(gaps) or 1.0, itertools.accumulate(gaps, initial=0.0)
    return {at: round(1.5 + 97 * way / whole, 2) for at, way in zip(moments, reached, strict=False)}
