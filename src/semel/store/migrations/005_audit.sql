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
