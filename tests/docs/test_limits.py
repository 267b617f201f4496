"""Holds each number in docs/reference/limits.md to the constant that enforces it."""

import pkgutil
import re

import pytest

from tests.docs.pages import ROOT

UNITS = {"KiB": 1024, "MiB": 1024**2, "days": 86_400, "years": 365 * 86_400}
# Under semel, unless they say otherwise. `?` is a number that has no constant of its own.
SOURCES = {
    "Arguments, as JSON": "core.limits:PAYLOAD_BYTES core.limits:NESTING",
    "A result, as JSON": "core.limits:PAYLOAD_BYTES core.limits:NESTING",
    "What is stored beside either, such as time zones": "core.payload:_SECOND_LINE_BYTES",
    "Encryption keys": "store.keyring:MOST_KEYS store.keyring:SHORTEST_KEY_CHARS",
    "A key, lane, actor or name": "core.limits:NAME_CHARS",
    "A reason": "core.limits:REASON_CHARS",
    "A command's notes": "core.limits:NOTES_BYTES",
    "History read with a command": "core.limits:HISTORY_LINES_READ",
    "A page of `app.list`": "core.limits:PAGE_ROWS",
    "`submit_many`": "core.limits:BULK_COMMANDS",
    "`concurrency`": "core.limits:CONCURRENCY",
    "The count of a `rate`": "core.limits:RATE_COUNT",
    "An action's `limits`": "core.limits:LIMITS_OF_AN_ACTION",
    "A `priority`": "core.limits:PRIORITY",
    "Values listed for a limit or a budget with `per`": "store.usage:VALUES_SHOWN",
    "The `people` of an approval": "core.limits:APPROVERS",
    "`max_attempts`": "core.limits:ATTEMPTS",
    "A duration": "core.limits:DURATION_SECONDS core.durations:_LONGEST_TEXT",
    "Calls of a check that have not returned, on one worker": (
        "runtime.checking:_HUNG_FOR_A_COMMAND runtime.checking:_HUNG_FOR_AN_ACTION"
    ),
    "The wait for an interrupted handler": "operations.cancelling:PATIENCE_SECONDS",
    "Writes waiting for a commit": "core.limits:QUEUED_WRITES",
    "A write's wait for the ledger": "store.writer:PATIENCE_SECONDS",
    "The same, behind a large `submit_many` or import on SQLite": (
        "store.drivers.sqlite.database:_LONGEST_LOCK_WAIT_SECONDS"
    ),
    "Lost retries whose tokens a check is asked about, after a restore": "core.checks:LOST_RETRIES",
    "A signal or a remembered value, as JSON": "core.limits:PAYLOAD_BYTES core.limits:NESTING",
    "A workflow's sleeps, receives and remembered values": "core.limits:ANSWERS_FOR_A_WORKFLOW",
    "Signals for one key": "core.limits:SIGNALS_FOR_A_WORKFLOW",
    "A signal's wait for its workflow": "core.limits:EARLY_SIGNAL_SECONDS",
    "A workflow's `version`": "core.limits:WORKFLOW_VERSION",
    "Passes in a worker's memory": "core.limits:WORKFLOWS_IN_MEMORY core.limits:WORKFLOW_LEVELS",
    "A pass under `semel replay`": "runtime.rehearsal:LONGEST_SECONDS",
    "Addresses": "alerts.addresses:MOST_ADDRESSES",
    "Things of one kind that alerts follow": "operations.needs:MOST_OF_A_KIND",
    "A file for `semel run` or `semel settle`": "tabular.files:FILE_BYTES",
    "Its rows": "tabular.table:MOST_ROWS",
    "One of its lines": "tabular.files:LINE_CHARS",
    "Its columns": "tabular.rows:MOST_COLUMNS",
    "A cell that is read as a number, or as a date": (
        "tabular.numbers:_LONGEST tabular.dates:_LONGEST"
    ),
    "Lines above the header": "tabular.rows:LINES_ABOVE_HEADER",
    "`--skip-first`, `--skip-last`": "tabular.table:MOST_SKIPPED",
    "An xlsx or ods file, unpacked": "tabular.workbook:UNPACKED_BYTES",
    "A sheet, up to its furthest cell": "tabular.workbook:MOST_CELLS",
    "An xlsx file's list of sheets": "tabular.workbook:INDEX_BYTES",
    "Opening a spreadsheet, which is tried in another process first": (
        "tabular.trial:MEMORY_BYTES tabular.trial:LONGEST_SECONDS"
    ),
    "Rows for `--out` as xlsx": "cli.table_output:SHEET_ROWS",
    "A statement's lines": "statements.model:MOST_LINES",
    "A line's reference": "statements.model:REFERENCE_CHARS",
    "An entry or a transfer in camt.053": (
        "tabular.files:LINE_CHARS statements.formats.camt:MOST_ELEMENTS core.limits:NESTING"
    ),
    "An entry in MT940": "tabular.files:LINE_CHARS",
    "Statements in the files of one `semel settle`": "statements.formats.files:_MOST_PARTS",
    "Files for one `semel settle`": "statements.formats.files:MOST_FILES",
    "A line of a snapshot": "operations.snapshot_file:LINE_CHARS",
    "A request's body": "web.api.wire:BODY_BYTES",
    "Time to send a body": "web.api.wire:BODY_SECONDS",
    "`Prefer: wait`": "web.api.wire:LONGEST_WAIT_SECONDS",
    "A page of `GET /api/commands`": "web.api.commands:PAGE_COMMANDS",
    "Requests under way": "web.api.admission:MOST_REQUESTS",
    "Open event streams": "web.api.events:MOST_STREAMS",
    "Calls under way in `semel mcp`": "mcp.tools:MOST_CALLS",
    "A conversation's id": "agents.model:CONVERSATION_CHARS",
    "Servers behind one gateway": "mcp.gateway.settings:MOST_SERVERS",
    "Guarded calls under way in the gateway": "mcp.tools:MOST_CALLS",
    "Pages of a server's list of tools": "mcp.gateway.upstream:LISTED_PAGES",
    "A message to `semel mcp` over stdio": "mcp.transports:MESSAGE_CHARS",
    "A source's `max_bytes`": "inbox.source:MOST_BYTES",
    "A body among the command's arguments": "inbox.message:INLINE_BYTES",
    "Bodies that one server is reading": "web.inbox_routes:HELD_BYTES",
    "An inbox's name": "?",
    "A machine's peers": "inbox.standby:MOST_PEERS",
    "A batch of markers": "inbox.sending:BATCH_MARKERS inbox.receiving:BATCH_BYTES",
    "The `limit` of `recent`": "inbox.history:MOST_MESSAGES",
    "Replies that `recent` gives": "inbox.tables.history:MOST_REPLIES",
    "A message or reply in `recent`": "inbox.message:INLINE_BYTES inbox.history:DATA_CHARS",
    "The failover time": "inbox.standby:SHORTEST_FAILOVER_SECONDS"
    " inbox.standby:LONGEST_FAILOVER_SECONDS",
    "Schedules that an app declares": "runtime.schedules.declared:MOST_SCHEDULES"
    " runtime.schedules.declared:NAME_CHARS",
    "Missed ticks that one record counts": "runtime.schedules.ticks:MOST_COUNTED",
    "A schedule's log": "store.schedules:LOG_LINES_KEPT",
    "A plan's file": "plans.source:SOURCE_BYTES plans.source:DEEPEST",
    "The same, with aliases written out": "plans.source:MOST_VALUES plans.source:MOST_CHARACTERS",
    "What a step's references stand for; a `${...}` inside that stays text": (
        "core.limits:PAYLOAD_BYTES"
    ),
    "A plan's phases and steps": "plans.model:MOST_PHASES plans.model:MOST_STEPS",
    "An amount in a cost or budget": "core.amounts:_LARGEST",
    "Problems in one dry run": "plans.dry_run:MOST_PROBLEMS",
    "An option source": "plans.choices:MOST_CHOICES",
    "A run's resources": "resources.tracking:MOST_IN_A_RUN core.limits:NOTES_BYTES",
    "Resources in one call of `reconcile`": "resources.reconciling:HANDED_AT_ONCE",
    "An event's payload": "plans.events:EVENT_BYTES",
    "A run's log": "plans.tables.plans:LOG_LINES_READ",
    "A frame, or a request to the sidecar": "link.protocol:FRAME_BYTES",
    "The Python bridge's keys": "link.keys:MOST_KEYS link.keys:REPLY_BYTES",
    "The Python bridge's outbox": "link.dialer:OUTBOX_BYTES",
    "Commands awaiting a reply": "link.pairing:MOST_AWAITED link.pairing:UNREAD_BYTES",
    "Connections to the bridge's port": "link.pairing:MOST_CONNECTIONS",
    "Backfill": "link.feed:BACKFILL_FRAMES",
    "Listeners": "link.feed:MOST_LISTENERS",
    "A listener's backlog": "link.feed:LISTENER_BYTES ?",
    "`text`, `title`, or one of `lines`": "?",
    "`lines`": "?",
    "`body`": "?",
    "`duration`": "? semel_uo.declarations:_LONGEST_POST_SECONDS",
    "A kill, with its table of damage": "link.protocol:FRAME_BYTES ?",
    "A file of the ServUO folder": "semel_uo.files:FILE_BYTES semel_uo.files:DEEPEST",
    "The stand-in's posts of each kind": "semel_uo.shard.town:MOST_POSTS",
    "`count` and `radius` of a spawn": (
        "semel_uo.placing:MOST_CREATURES semel_uo.placing:WIDEST_RADIUS"
    ),
    "Spawns on a shard, or on the stand-in": "semel_uo.shard.herds:MOST_HERDS",
    "The plugin's crier posts": "?",
    "Articles, with ServUO's own": "?",
    "The plugin's table of damage": "?",
}
PAGE = (ROOT / "docs/reference/limits.md").read_text()
ROWS = dict(re.findall(r"^\| (?!what )(.+?) \| (.+?) \|", PAGE, re.MULTILINE))


def test_no_row_is_left_out():
    assert list(ROWS) == list(SOURCES)


@pytest.mark.parametrize("row", [row for row in SOURCES if SOURCES[row] != "?"])
def test_a_row_gives_the_real_numbers(row):
    numbers = re.findall(r"(\d+(?:,\d{3})*(?:e\d+)?) ?(\w*)", ROWS[row])
    for (digits, unit), source in zip(numbers, SOURCES[row].split(), strict=True):
        if source != "?":
            real = pkgutil.resolve_name(source if source.startswith("semel") else f"semel.{source}")
            assert float(digits.replace(",", "")) * UNITS.get(unit, 1) == float(real), source
