"""Mistakes about resending and interrupting. See `planted.py`."""

import dataclasses

from simulation.planted import fault, pretending


@fault("core.resending:note_doubt", "resend check")
def resent_without_asking(right, record, terms):
    return right(record, dataclasses.replace(terms, checks_first=False))


@fault("core.resending:note_begin", "resend")
def resend_goes_unsaid(right, record, now):
    with pretending(record.facts, resent=record.facts.resent):
        right(record, now)


@fault("core.charges:_may_act_again", "resend cap")
def resend_is_free(right, record):
    return record.facts.forced


@fault("core.interrupting:runs_on", "interrupts sync")
def thread_called_stopped(right, record):
    return False


@fault("core.interrupting:require_attempt", "interrupts")
def any_attempt_interrupted(right, record, attempt):
    return None
