import math
import random

from semel.core.command import first_shown_as, moment


def test_a_time_as_it_is_shown_is_a_bound_that_takes_it_in_and_nothing_earlier():
    chance = random.Random(1)
    for seconds in (chance.uniform(1.7e9, 4e9) for _ in range(500)):
        bound = first_shown_as(shown := moment(seconds))
        assert bound <= seconds and moment(math.nextafter(bound, 0)) < shown
