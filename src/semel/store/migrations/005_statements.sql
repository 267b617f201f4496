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
