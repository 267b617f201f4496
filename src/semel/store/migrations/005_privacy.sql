-- Whom a command is about, so that all of one person's data can be erased.
ALTER TABLE semel_commands ADD COLUMN subject text COLLATE "C";
CREATE INDEX semel_by_subject ON semel_commands (subject, seq) WHERE subject IS NOT NULL;

-- The encryption keys that values in this ledger may need, each by a hash of it. One that no longer
-- `writes` is being rotated out. See store/encryption.py.
CREATE TABLE semel_keys (
    id text COLLATE "C" PRIMARY KEY,
    writes integer NOT NULL
);
