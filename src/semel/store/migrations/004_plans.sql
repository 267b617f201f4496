CREATE TABLE semel_plans (
    app text NOT NULL,
    name text NOT NULL,
    version integer NOT NULL,
    starts_on text,
    -- Fire times up to this one have been dealt with. NULL if the plan has no schedule.
    ticked_at double precision,
    held integer NOT NULL,
    PRIMARY KEY (app, name)
);

CREATE TABLE semel_plan_versions (
    app text NOT NULL,
    name text NOT NULL,
    version integer NOT NULL,
    definition text NOT NULL,
    source text NOT NULL,
    PRIMARY KEY (app, name, version)
);

-- A run's id is that of its workflow command.
CREATE TABLE semel_runs (
    id text COLLATE "C" NOT NULL,
    app text NOT NULL,
    plan text NOT NULL,
    plan_version integer NOT NULL,
    started_at double precision NOT NULL,
    teardown_command text NOT NULL,
    state text NOT NULL,
    teardown text NOT NULL,
    version integer NOT NULL,
    reason text,
    ended_at double precision,
    paused integer NOT NULL,
    lacking text,
    phase integer NOT NULL,
    until_at double precision,
    awaits text,
    awaits_where text,
    steps_text text NOT NULL,
    events_text text NOT NULL,
    PRIMARY KEY (id)
);

CREATE INDEX semel_runs_by_plan ON semel_runs (app, plan, started_at, id);
CREATE INDEX semel_runs_by_start ON semel_runs (started_at, id);
CREATE INDEX semel_runs_by_teardown ON semel_runs (teardown_command);
CREATE INDEX semel_runs_open ON semel_runs (app, plan) WHERE teardown <> 'done';
CREATE INDEX semel_runs_paused ON semel_runs (app, started_at, id) WHERE state = 'paused';
CREATE INDEX semel_runs_listening ON semel_runs (app, awaits) WHERE awaits IS NOT NULL;

-- The subject is a run's id, or names a plan.
CREATE TABLE semel_plan_log (
    subject text NOT NULL,
    line integer NOT NULL,
    at double precision NOT NULL,
    words text NOT NULL,
    PRIMARY KEY (subject, line)
);

CREATE TABLE semel_resources (
    id text COLLATE "C" NOT NULL,
    app text NOT NULL,
    action text NOT NULL,
    ref text NOT NULL,
    stamp text,
    payload text NOT NULL,
    secrets text NOT NULL,
    run text,
    command text NOT NULL,
    created_at double precision NOT NULL,
    ordinal integer NOT NULL,
    state text NOT NULL CHECK (state IN ('in_force', 'reverted', 'orphaned')),
    -- Raised when it is tracked again or sent to revert, which makes an earlier answer stale.
    version integer NOT NULL,
    revert_command text,
    PRIMARY KEY (id)
);

CREATE INDEX semel_resources_by_run ON semel_resources (run, ordinal) WHERE run IS NOT NULL;
CREATE INDEX semel_resources_by_state ON semel_resources (state, id);
CREATE INDEX semel_resources_reverting ON semel_resources (app, id)
    WHERE state = 'in_force' AND revert_command IS NOT NULL;

-- Each option source's last answer, for when it cannot be asked.
CREATE TABLE semel_options (
    app text NOT NULL,
    name text NOT NULL,
    choices text NOT NULL,
    PRIMARY KEY (app, name)
);
