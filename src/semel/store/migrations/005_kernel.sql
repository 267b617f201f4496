-- ==== The kernel ====

-- The release that wrote format 4 does not check the format when it writes, but every one of its
-- writes reads this column. Under another name, none of them can go through.
ALTER TABLE semel_meta RENAME COLUMN policy TO policy_version;

-- `Record.row` derives these from the rest of a command, so that SQL can filter on them.
ALTER TABLE semel_commands ADD COLUMN asked integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN set_aside integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN parked integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN confirmed integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN dismissed integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN doubt_ignored integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN no_effect integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN origin text;

-- What waits for a person. Queries repeat each condition word for word: store/attention.py the
-- first, and inbox/tables/letters.py the second.
DROP INDEX semel_attention;
CREATE INDEX semel_attention ON semel_commands (app, state, seq)
    WHERE state = 'held' OR state = 'in_doubt' AND doubt_ignored = 0;
CREATE INDEX semel_dead_letters ON semel_commands (app, seq)
    WHERE state = 'failed' AND substr(action, 1, 6) = 'inbox:' AND dismissed = 0;

-- Set while a worker is asking the action's check, which counts towards its `concurrency`.
ALTER TABLE semel_commands ADD COLUMN check_deadline double precision;

CREATE INDEX semel_never_checked ON semel_commands (app, action, check_at)
    WHERE check_at IS NOT NULL AND asked = 0;
CREATE INDEX semel_being_checked ON semel_commands (app, action, check_deadline)
    WHERE check_deadline IS NOT NULL;

-- A workflow asked for a command that another caller had accepted first. It needs that command's
-- result in every pass, as it does its own children's, so pruning must know.
CREATE TABLE semel_shared_steps (
    command text COLLATE "C" NOT NULL,
    workflow text COLLATE "C" NOT NULL,
    PRIMARY KEY (command, workflow)
);

-- On SQLite: how far the wall clock was ahead of this boot's uptime.
-- See store/drivers/sqlite/clock.py.
ALTER TABLE semel_meta ADD COLUMN clock_boot text;
ALTER TABLE semel_meta ADD COLUMN clock_lead double precision;

-- Each worker also keeps its mark outside the database, which shows a restore. See store/marks.py.
ALTER TABLE semel_meta ADD COLUMN marks_void_until double precision NOT NULL DEFAULT 0;
CREATE TABLE semel_marks (
    worker text PRIMARY KEY,
    mark bigint NOT NULL
);

-- A backend may report on a token that a correction has replaced, even after the command succeeded.
CREATE INDEX semel_with_earlier_tokens ON semel_commands (app, seq) WHERE generation > 0;

-- The types of each action's arguments and result, as the app last declared them. By these a
-- process without the app's code checks what a person gives a command, and finds its secrets.
CREATE TABLE semel_signatures (
    app text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    outlines text NOT NULL,
    PRIMARY KEY (app, action)
);

-- ==== Sleeps, signals and remembered values ====

-- What each `ctx.sleep`, `ctx.receive` and `ctx.remember` of a workflow came to. A row is never
-- changed, so every pass is told the same. store/journal.py owns this table and the next.
CREATE TABLE semel_answers (
    workflow text COLLATE "C" NOT NULL,
    question text COLLATE "C" NOT NULL,
    at double precision NOT NULL,
    position integer NOT NULL,
    signal text COLLATE "C",
    value text,
    PRIMARY KEY (workflow, question)
);

-- When a sleep or a receive that has no answer yet will end. It is `relative` if it was given as a
-- duration, and not as a date.
CREATE TABLE semel_timers (
    workflow text COLLATE "C" NOT NULL,
    question text COLLATE "C" NOT NULL,
    ends_at double precision NOT NULL,
    relative integer NOT NULL,
    PRIMARY KEY (workflow, question)
);

-- A signal is addressed by its workflow's key, as it may come before the workflow does. Receiving
-- it moves its value to semel_answers. store/signals.py owns this table.
CREATE TABLE semel_signals (
    app text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    position integer NOT NULL,
    sent_at double precision NOT NULL,
    actor text,
    sending text NOT NULL,
    delivered integer NOT NULL,
    digests text NOT NULL,
    value text,
    PRIMARY KEY (key, action, app, name, id)
);
CREATE INDEX semel_signals_in_order ON semel_signals (key, action, app, position);
CREATE INDEX semel_signals_to_receive ON semel_signals (key, action, app, name, position, id)
    WHERE value IS NOT NULL;
CREATE INDEX semel_signals_to_deliver ON semel_signals (app, sent_at) WHERE delivered = 0;
CREATE INDEX semel_answers_by_signal ON semel_answers (workflow, signal) WHERE signal IS NOT NULL;

-- Workflows whose code does not fit the children that they have, or their results. See core/parking.py.
CREATE INDEX semel_diverged ON semel_commands (app, seq)
    WHERE code IN ('diverged', 'lacks_result') AND state = 'pending';

-- ==== Undo ====

-- Undoing a workflow covers the steps that it shares with others.
CREATE INDEX semel_shared_by_workflow ON semel_shared_steps (workflow);

-- Failed undos wait for a person. store/attention.py repeats the condition word for word.
CREATE INDEX semel_failed_undos ON semel_commands (app, seq)
    WHERE state = 'failed' AND substr(action, 1, 11) = 'semel.undo:' AND dismissed = 0;

-- ==== Budgets, priorities and limits ====

-- What has been taken from each cap. `scope` is empty for an app's own caps, and `period` is when
-- the period started. `value` is the digest of the argument that the budget is `per`, and `command`
-- is one that has that value, to show it by. `used` is decimal text, which is exact on both
-- databases. `least_turned_away` is the lowest cost that it had no room for.
CREATE TABLE semel_spending (
    scope text COLLATE "C" NOT NULL,
    app text COLLATE "C" NOT NULL,
    budget text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL,
    period double precision NOT NULL,
    used text NOT NULL,
    charged_at double precision NOT NULL,
    command text,
    least_turned_away double precision,
    PRIMARY KEY (scope, app, budget, value, period)
);
CREATE INDEX semel_spending_lately ON semel_spending (scope, app, budget, value, charged_at);

-- Commands that wait for an app's cap to renew, so that they can go sooner if it has room again.
CREATE TABLE semel_budget_waits (
    command text COLLATE "C" NOT NULL PRIMARY KEY,
    app text COLLATE "C" NOT NULL,
    budget text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL,
    amount double precision NOT NULL,
    place bigint NOT NULL
);
CREATE INDEX semel_budget_queue ON semel_budget_waits (app, budget, value, place);

-- Each budget as the latest worker to start declared it, for processes without the app's code.
CREATE TABLE semel_budgets (
    app text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    cap text NOT NULL,
    every text,
    timezone text,
    per text,
    when_over text NOT NULL,
    PRIMARY KEY (app, name)
);

-- `limit_key` has digests of the arguments that a command's limits are `per`. While those limits
-- hold a due command back, `queue` is a copy of it, which takes the command out of others' way.
ALTER TABLE semel_commands ADD COLUMN priority integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN limit_key text COLLATE "C";
ALTER TABLE semel_commands ADD COLUMN queue text COLLATE "C" NOT NULL DEFAULT '';

DROP INDEX semel_due;
CREATE INDEX semel_due ON semel_commands (app, action, queue, priority DESC, due_at, seq)
    WHERE due_at IS NOT NULL;
CREATE INDEX semel_with_priority ON semel_commands (app, action)
    WHERE due_at IS NOT NULL AND priority <> 0 AND queue = '';

-- A row for each `queue` that due commands have. See store/queues.py.
CREATE TABLE semel_queues (
    app text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    priority integer NOT NULL,
    opens_at double precision NOT NULL,
    served_at double precision NOT NULL,
    starts integer NOT NULL,
    PRIMARY KEY (queue, action, app)
);
CREATE INDEX semel_open_queues ON semel_queues (app, action, priority DESC, opens_at, served_at);

-- Whoever counts against a limit holds its row. `actions` is a JSON list of those that share it.
-- The numbers are as the latest worker to start declared them, for processes without the code.
CREATE TABLE semel_limits (
    app text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    actions text NOT NULL,
    starts integer,
    seconds double precision,
    concurrency integer,
    per text,
    PRIMARY KEY (app, name)
);

-- The starts that count against a rate, as JSON, in seconds from `counted_at`. `value` and
-- `command` are as in `semel_spending`.
CREATE TABLE semel_starts (
    app text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL,
    counted_at double precision NOT NULL,
    recent text NOT NULL,
    command text,
    PRIMARY KEY (value, name, app)
);
CREATE INDEX semel_starts_by_age ON semel_starts (app, name, counted_at);

-- The column is left empty, and not dropped, because snapshots of format 4 have it.
INSERT INTO semel_starts SELECT app, 'semel.action:' || action, '', 0, recent_starts, NULL
    FROM semel_actions WHERE recent_starts IS NOT NULL;
UPDATE semel_actions SET recent_starts = NULL;

-- See store/unbound_costs.py.
CREATE TABLE semel_unbound_costs (
    app text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    budget text COLLATE "C" NOT NULL,
    if_unscoped integer NOT NULL,
    PRIMARY KEY (app, action, budget, if_unscoped)
);

-- ==== Schedules ====

CREATE TABLE semel_schedules (
    app text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- What it starts: an action's stored name, and the arguments as a viewer may see them.
    action text NOT NULL,
    args text,
    cron text NOT NULL,
    timezone text NOT NULL,
    grace double precision NOT NULL,
    missed text NOT NULL,
    overlap text NOT NULL,
    -- Its ticks are commands of this action, so only a worker that has the action takes them.
    tick_action text NOT NULL,
    -- Fire times up to this one have been dealt with.
    ticked_at double precision NOT NULL,
    state text NOT NULL CHECK (state IN ('active', 'held', 'removed')),
    -- The ids of its next tick, and of the command that it last started.
    tick text,
    command text,
    PRIMARY KEY (app, name)
);

-- All that befell a schedule, other than a tick that started its command on time.
CREATE TABLE semel_schedule_log (
    app text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    line integer NOT NULL,
    at double precision NOT NULL,
    words text NOT NULL,
    -- For ticks that started nothing: why, how many, the last one's time, and its cancelled command.
    cause text,
    ticks integer,
    fire_time double precision,
    command text,
    PRIMARY KEY (app, name, line)
);

-- ==== Plans ====

-- A plan's schedule is now a row of semel_schedules. `ticked_at` and `held` of semel_plans stay, so
-- that a snapshot of format 4 still fits, and are only read to make that row.

-- The names that a plan was given by renaming, each at one of its versions. Its other rows stay
-- under its first name, which its runs' keys are made from.
CREATE TABLE semel_plan_names (
    app text NOT NULL,
    name text NOT NULL,
    stored text NOT NULL,
    version integer NOT NULL,
    PRIMARY KEY (app, name)
);

CREATE TABLE semel_retired_plans (
    app text NOT NULL,
    name text NOT NULL,
    PRIMARY KEY (app, name)
);

-- ==== Statements ====

-- Each statement that has been applied. `digest` is the SHA-256 of its file, or of its lines.
CREATE TABLE semel_statements (
    app text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    name text NOT NULL,
    lines bigint NOT NULL,
    covers_until double precision,
    applied_at double precision NOT NULL,
    actor text,
    PRIMARY KEY (app, action, digest)
);

-- What a statement showed that a person must look into. A dismissed one stays, so that applying
-- the statement again does not bring it back.
CREATE TABLE semel_findings (
    id text COLLATE "C" PRIMARY KEY,
    app text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    command text COLLATE "C",
    statement text NOT NULL,
    digest text COLLATE "C" NOT NULL,
    words text NOT NULL,
    found_at double precision NOT NULL,
    dismissed_at double precision,
    dismissed_by text,
    note text
);
CREATE INDEX semel_open_findings ON semel_findings (app, found_at, id) WHERE dismissed_at IS NULL;
CREATE INDEX semel_findings_by_command ON semel_findings (command) WHERE command IS NOT NULL;

-- ==== Audit and alerts ====

-- What people did that no command's history holds: what concerns no one command, and the lines of
-- commands that have been deleted. See store/audit.py.
CREATE TABLE semel_audit (
    id text COLLATE "C" PRIMARY KEY,
    at double precision NOT NULL,
    app text COLLATE "C" NOT NULL,
    event text NOT NULL,
    actor text,
    action text COLLATE "C",
    key text COLLATE "C",
    command text COLLATE "C",
    parent text COLLATE "C",
    words text
);
CREATE INDEX semel_audit_by_time ON semel_audit (at, id);
CREATE INDEX semel_audit_by_command ON semel_audit (command) WHERE command IS NOT NULL;

-- What an alert has told of, for as long as it needs a person.
CREATE TABLE semel_alerted (
    app text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    at double precision NOT NULL,
    PRIMARY KEY (app, kind, subject)
);

-- ==== Private data ====

-- Whom a command is about, so that all of one person's data can be erased.
ALTER TABLE semel_commands ADD COLUMN subject text COLLATE "C";
CREATE INDEX semel_by_subject ON semel_commands (subject, seq) WHERE subject IS NOT NULL;

-- The encryption keys that values in this ledger may need, each by a hash of it. One that no longer
-- `writes` is being rotated out. See store/encryption.py.
CREATE TABLE semel_keys (
    id text COLLATE "C" PRIMARY KEY,
    writes integer NOT NULL
);

-- ==== Standby ====

-- What this machine does among its standbys without being told. With no row, it does neither.
CREATE TABLE semel_standby_options (
    only_row integer PRIMARY KEY CHECK (only_row = 1),
    failover_seconds double precision,
    shares_history integer NOT NULL
);

-- The latest epoch under which each peer has said that it receives. It decides ties.
CREATE TABLE semel_peer_claims (
    name text PRIMARY KEY,
    epoch integer NOT NULL
);

-- The messages and replies that peers have shared, each under the command that its marker settled.
CREATE TABLE semel_peer_history (
    command text COLLATE "C" PRIMARY KEY,
    app text NOT NULL,
    lane text NOT NULL,
    message text NOT NULL,
    is_reply integer NOT NULL,
    at double precision NOT NULL,
    data text NOT NULL
);
CREATE INDEX semel_peer_messages ON semel_peer_history (app, lane, at) WHERE is_reply = 0;
CREATE INDEX semel_peer_replies ON semel_peer_history (app, lane, message) WHERE is_reply = 1;

-- ==== Counting ====

-- Blocks of `seq` whose commands changed in a way that `changed_at` cannot show, as by deletion.
-- Whoever keeps counts of a block counts it again when `at` differs. See store/counting.py.
CREATE TABLE semel_recounts (
    block bigint PRIMARY KEY,
    at double precision NOT NULL
);
