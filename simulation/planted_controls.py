"""More mistakes for `scripts/simulate --plant`: in limits, priorities and budgets."""

from semel.core.rule import State
from simulation.planted import fault, pretending

# Limits.


@fault("store.allowance:places_taken", "limits")
async def shared_places_counted_apart(right, tx, app, actions, now, **options):
    return await right(tx, app, actions[:1], now, **options)


@fault("store.allowance:recent_starts", "limits")
def starts_forgotten_early(right, counted_at, text, seconds, now):
    return right(counted_at, text, seconds / 2, now)


@fault("store.limited:_Action._must_wait", "per")
def value_not_limited(right, action, key, queue):
    action._allowance.room = lambda limits, wanted, key=None: wanted
    return False


@fault("store.due_checks:take", "limits check")
async def checks_not_limited(right, session, app, action, most, limits, worker):
    return await right(session, app, action, most, (), worker)


@fault("core.derive:schedule", "per")
def retry_stays_in_its_queue(right, record, now):
    with pretending(record, queue=record.queue):
        right(record, now)


# Priorities.


@fault("runtime.turns:Turns.next", "priorities")
def lowest_priority_first(right, turns, due):
    turn = right(turns, {name: {-p: due[name][p] for p in due[name]} for name in due})
    return turn._replace(priorities={n: [-p for p in ps] for n, ps in turn.priorities.items()})


@fault("runtime.turns:Turns.note", "flood")
def low_priority_starves(right, turns, turn, actions, starts):
    right(turns, turn, actions, 0)


@fault("store.queues:Queues.note_start", "flood")
def low_priority_starves_in_a_queue(right, queues, queue, *, was_owed):
    with pretending(queue, starts=0):
        right(queues, queue, was_owed=was_owed)


# Budgets.


@fault("core.charges:settle", "cap")
def cost_returned_in_doubt(right, record, now):
    with pretending(record.facts, doubts=[]):
        return right(record, now)


@fault("core.charges:settle", "cap")
def cost_never_returned(right, record, now):
    return [(account, amount) for account, amount in right(record, now) if amount > 0]


@fault("core.charges:_covering", "cap operator")
def forced_attempt_not_charged(right, record, cost, now):
    with pretending(record.facts, forced=False):
        return right(record, cost, now)


@fault("core.charges:keep", "cap careless")
def late_effect_not_charged(right, record, attempt):
    if record.state == State.RUNNING or attempt in record.facts.doubts:
        right(record, attempt)


@fault("core.budgets:set_price", "cap operator")
def correction_keeps_its_price(right, record, price):
    if not record.facts.costs:
        right(record, price)


@fault("core.charges:_covering", "cap")
def repeat_in_a_new_period_not_charged(right, record, cost, now):
    periods = [charge["period"] for charge in record.facts.charges or () if charge["held"]]
    return right(record, cost, periods[0] if periods and cost.get("every") else now)


@fault("core.budgets:may_overspend", "cap")
def held_command_runs_unapproved(right, record, shortfall):
    return shortfall.over == "hold"


@fault("store.spending:Spending._used", "cap")
async def one_commit_overspends(right, spending, account, period):
    with pretending(spending, _changes={}):
        return await right(spending, account, period)
