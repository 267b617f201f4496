-- Bearer tokens. A revoked one is kept, so that revoking the last does not look like a first start.

CREATE TABLE semel_tokens (
    digest text PRIMARY KEY,
    name text NOT NULL,
    role text NOT NULL CHECK (role IN ('viewer', 'caller', 'operator')),
    created_at double precision NOT NULL,
    revoked_at double precision
);

CREATE UNIQUE INDEX semel_token_names ON semel_tokens (name) WHERE revoked_at IS NULL;

-- A browser's login to the console. It lasts only while the token that it was made with does.
CREATE TABLE semel_logins (
    digest text PRIMARY KEY,
    app text NOT NULL,
    -- NULL for a login by the link that `semel serve` prints.
    token_digest text,
    name text NOT NULL,
    expires_at double precision NOT NULL
);
