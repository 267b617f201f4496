import pytest

from semel.core import attempts, decisions
from semel.core.attempts import AttemptResult, NoAnswer, Outcome
from semel.core.decisions import Signature
from semel.core.errors import NotAllowed
from semel.core.intake import Draft, new_record
from semel.core.payload import Payload
from semel.core.terms import Terms
from semel.plans.run import close

LATE_NEWS = {
    "its handler ends": lambda r: attempts.report(
        r, "a", AttemptResult(Outcome.UNKNOWN, "reset"), 50
    ),
    "its handler notes": lambda r: attempts.note(r, "a", {"job": 7}, 50),
    "its worker dies": lambda r: attempts.give_up(r, "a", NoAnswer("died", 50, True), None, 50),
}


@pytest.mark.parametrize("news", LATE_NEWS.values(), ids=LATE_NEWS)
def test_a_failed_step_stays_failed_after_its_run_has_moved_on(news):
    step = new_record(Draft("id", "shop", "pay", "k", Payload("{}"), Terms()), 0)
    attempts.begin(step, "a", "worker", Terms(), 0)
    attempts.give_up(step, "a", NoAnswer("No answer by its deadline."), None, 31)
    decisions.resolve_absent(step, Signature(), 32)
    close([step], Signature(), 33)
    news(step)
    assert (step.state, step.finished_at) == ("failed", 32)
    with pytest.raises(NotAllowed, match="final"):
        decisions.retry(step, False, None, Signature(), 51)
