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
