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
