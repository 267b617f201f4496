"""The kernel as a door sees it. Doors import `runtime/` and `store/` only through this module.

It is internal, so it may change. The plain types of `core/` are imported directly.

A door declares its actions with `declare` and `Definition`, and adds them to the app's `Registry`.
After that it has four operations:

1. A transaction. `engine.ledger.transact(job)` calls `job` with a `Session`. In it the door accepts
   commands (`session.accept`), decides about them (`retry`, `cancel`), parks and wakes them (the
   functions of `core/`, on what `session.load` has locked), and runs its own SQL (`session.tx`).
   All of it commits together. `engine.ledger.read(work)` gives `work` a `Tx` on one snapshot.
2. Running a callable here, once. `in_place.run` takes it through the executor, in the caller's own
   task or thread and with the caller's context variables.
3. Callbacks inside the kernel's own transactions, such as that of a state change. A door overrides
   those of `Extension`, and passes an instance to `add_extension`.
4. Typed services. The door stores an object in `registry.services` under a `ServiceKey`, and
   whoever holds the key finds it there, as `ctx.track` does.
"""

from semel.runtime import in_place
from semel.runtime.action import (
    RESOURCE_DECLARER,
    SETTLER,
    Action,
    AsyncHandler,
    Declarer,
    SyncHandler,
    declared_name,
)
from semel.runtime.app_ledger import AppLedger
from semel.runtime.approval import Approval
from semel.runtime.attempt import Attempt
from semel.runtime.binding import BINDING, Binding
from semel.runtime.classify import stored_result
from semel.runtime.context import RESOURCE_TRACKER, Context, context_state
from semel.runtime.costs import arguments_of, cost_of, declare_budget
from semel.runtime.deciding import cancel, decide, lock_for_decision, retry, signature, wake
from semel.runtime.declaration import ActionOptions, Declaration, WorkflowOptions, declare
from semel.runtime.definition import Check, Definition
from semel.runtime.engine import Engine
from semel.runtime.executor import Executor
from semel.runtime.invoke import (
    Invocation,
    as_context_manager,
    describe,
    is_async,
    require_ctx_and,
)
from semel.runtime.limiting import SharedLimit, declare_limit
from semel.runtime.reading import full_view
from semel.runtime.recovery import recover_live
from semel.runtime.registry import Registry
from semel.runtime.request import Request
from semel.runtime.schedules import cron, ticks
from semel.runtime.schedules.declared import declared_in as declared_schedules
from semel.runtime.services import ServiceKey
from semel.runtime.workflow import current_pass, pass_in
from semel.store import attempted, audit, journal, schedules, signals, spending, undoing
from semel.store.batch import apply as apply_ops
from semel.store.conditions import BY_STATE, past_keys_beginning
from semel.store.database import Batch, Tx
from semel.store.extensions import Extension, Transaction, add_extension
from semel.store.ledger import Job
from semel.store.ops import Accept, Change
from semel.store.policy import Policy
from semel.store.policy import mark_changed as mark_policy_changed
from semel.store.pruning import forget_batch as forget_commands
from semel.store.rows import by_ids as commands_by_id
from semel.store.rows import by_keys as commands_by_key
from semel.store.rows import select as select_commands
from semel.store.rows import update_locked as write_commands
from semel.store.rows import with_stories
from semel.store.session import Session
from semel.store.workers import WorkerInfo
from semel.store.workers import forget_departed as forget_departed_workers
from semel.store.workers import read_all as read_workers

__all__ = [  # noqa: RUF022 (grouped by purpose)
    # Declaring actions, and calling users' functions.
    "Action",
    "ActionOptions",
    "Approval",
    "AsyncHandler",
    "Check",
    "Declaration",
    "Declarer",
    "Definition",
    "Invocation",
    "Registry",
    "SyncHandler",
    "WorkflowOptions",
    "as_context_manager",
    "declare",
    "declared_name",
    "describe",
    "is_async",
    "require_ctx_and",
    # The open app, and the attempt that a handler is in.
    "AppLedger",
    "Attempt",
    "Binding",
    "Context",
    "Engine",
    "context_state",
    "current_pass",
    "pass_in",
    # 1. Transactions.
    "Accept",
    "Batch",
    "Change",
    "Job",
    "Request",
    "Session",
    "Tx",
    "apply_ops",
    "audit",
    "cancel",
    "decide",
    "forget_commands",
    "forget_departed_workers",
    "journal",
    "lock_for_decision",
    "recover_live",
    "retry",
    "signals",
    "signature",
    "stored_result",
    "undoing",
    "wake",
    "write_commands",
    # Schedules.
    "cron",
    "declared_schedules",
    "schedules",
    "ticks",
    # Reading the kernel's tables.
    "BY_STATE",
    "WorkerInfo",
    "attempted",
    "commands_by_id",
    "commands_by_key",
    "full_view",
    "past_keys_beginning",
    "read_workers",
    "select_commands",
    "with_stories",
    # Limits and budgets. `core/budgets.py` makes the scoped caps that a door puts on its drafts.
    "SharedLimit",
    "arguments_of",
    "cost_of",
    "declare_budget",
    "declare_limit",
    "spending",
    # 2. Running a callable here, once.
    "Executor",
    "in_place",
    # 3. Callbacks.
    "Extension",
    "Policy",
    "Transaction",
    "add_extension",
    "mark_policy_changed",
    # 4. Services.
    "BINDING",
    "RESOURCE_DECLARER",
    "RESOURCE_TRACKER",
    "SETTLER",
    "ServiceKey",
]
