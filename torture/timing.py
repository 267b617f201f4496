"""The workload's times in seconds: short, so that faults outlast them, and in proportion."""

TIMEOUT = 1.5
TRUST_ABSENCE_AFTER = 1.5
LEASE = 1.0
NAP = 0.2  # a workflow's sleep, and its wait for a signal
STATEMENT = 20.0  # how far back one that is applied during the faults reaches
# A request sent later than the timeout and the trust together breaks the promises' assumption.
# The margin is for a worker that was already slow when it was frozen.
LONGEST_FREEZE = 0.8 * (TIMEOUT + TRUST_ABSENCE_AFTER)
LONGEST_TRANSIT = 0.2 * TRUST_ABSENCE_AFTER
LONGEST_HANG = 1.3 * TIMEOUT
