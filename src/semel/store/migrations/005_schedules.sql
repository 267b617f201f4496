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
