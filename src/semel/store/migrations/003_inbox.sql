-- A large message's body, in base64 parts. Kept out of its command's row, which every change
-- rewrites and every listing prints.
CREATE TABLE semel_message_bodies (
    command text COLLATE "C" NOT NULL,
    part integer NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (command, part)
);

-- This machine, among standbys that share no database.
CREATE TABLE semel_identity (
    only_row integer PRIMARY KEY CHECK (only_row = 1),
    app text NOT NULL,
    private_key text NOT NULL,
    public_key text NOT NULL,
    epoch integer NOT NULL,
    demoted integer NOT NULL
);

CREATE TABLE semel_peers (
    name text PRIMARY KEY,
    address text NOT NULL,
    public_key text NOT NULL,
    epoch integer NOT NULL,
    revoked_at double precision
);
