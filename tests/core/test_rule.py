import itertools

import pytest

from semel.core.rule import Evidence, State, Stop, state_of

TABLE = [
    ({}, "pending"),
    ({"awaits_approval": True}, "held"),
    ({"under_way": True}, "running"),
    ({"under_way": True, "stop": Stop.CANCELLED}, "running"),
    ({"under_way": True, "attempts_remain": False, "unknown": True}, "running"),
    ({"happened": True}, "succeeded"),
    ({"happened": True, "under_way": True, "unknown": True}, "succeeded"),
    ({"happened": True, "stop": Stop.CANCELLED}, "succeeded"),
    ({"unknown": True}, "in_doubt"),
    ({"unknown": True, "awaits_approval": True}, "in_doubt"),
    ({"unknown": True, "inside_window": True}, "pending"),
    ({"unknown": True, "forced": True}, "pending"),
    ({"unknown": True, "forced": True, "awaits_approval": True}, "held"),
    ({"unknown": True, "inside_window": True, "stop": Stop.UNKNOWN}, "in_doubt"),
    ({"unknown": True, "inside_window": True, "stop": Stop.REFUSED}, "in_doubt"),
    ({"unknown": True, "inside_window": True, "stop": Stop.CANCELLED}, "in_doubt"),
    ({"unknown": True, "inside_window": True, "stop": Stop.EXPIRED}, "in_doubt"),
    ({"unknown": True, "inside_window": True, "attempts_remain": False}, "in_doubt"),
    ({"stop": Stop.CANCELLED}, "cancelled"),
    ({"stop": Stop.STOPPED}, "cancelled"),
    ({"stop": Stop.EXPIRED, "awaits_approval": True}, "cancelled"),
    ({"stop": Stop.REFUSED}, "failed"),
    ({"stop": Stop.RESOLVED}, "failed"),
    ({"stop": Stop.UNKNOWN}, "failed"),
    ({"attempts_remain": False}, "failed"),
]


@pytest.mark.parametrize(("evidence", "state"), TABLE, ids=str)
def test_the_first_row_that_fits_gives_the_state(evidence, state):
    assert state_of(Evidence(**evidence)) == state


def test_no_evidence_at_all_lets_a_doubt_be_guessed_away():
    choices = [[None, *Stop] if name == "stop" else [False, True] for name in Evidence._fields]
    reached = set()
    for evidence in itertools.starmap(Evidence, itertools.product(*choices)):
        reached.add(state := state_of(evidence))
        assert (state == "succeeded") == evidence.happened
        if state in ("failed", "cancelled"):
            assert not (evidence.unknown or evidence.under_way)
        if state in ("pending", "held"):
            assert evidence.stop is None and evidence.attempts_remain
            excused = evidence.inside_window or evidence.forced or evidence.resends
            assert not evidence.unknown or excused
    assert reached == set(State)
