-- The release that wrote format 4 does not check the format when it writes, but every one of its
-- writes reads this column. Under another name, none of them can go through.
ALTER TABLE semel_meta RENAME COLUMN policy TO policy_version;

-- `Record.row` copies these from a command's facts, so that SQL can filter on them.
ALTER TABLE semel_commands ADD COLUMN asked integer NOT NULL DEFAULT 0;
ALTER TABLE semel_commands ADD COLUMN set_aside integer NOT NULL DEFAULT 0;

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
