-- What this machine does among its standbys without being told. With no row, it does neither.
CREATE TABLE semel_standby_options (
    only_row integer PRIMARY KEY CHECK (only_row = 1),
    failover_seconds double precision,
    shares_history integer NOT NULL
);

-- The latest epoch under which each peer has said that it receives. It decides ties.
CREATE TABLE semel_peer_claims (
    name text PRIMARY KEY,
    epoch integer NOT NULL
);

-- The messages and replies that peers have shared, each under the command that its marker settled.
CREATE TABLE semel_peer_history (
    command text COLLATE "C" PRIMARY KEY,
    app text NOT NULL,
    lane text NOT NULL,
    message text NOT NULL,
    is_reply integer NOT NULL,
    at double precision NOT NULL,
    data text NOT NULL
);
CREATE INDEX semel_peer_messages ON semel_peer_history (app, lane, at) WHERE is_reply = 0;
CREATE INDEX semel_peer_replies ON semel_peer_history (app, lane, message) WHERE is_reply = 1;
