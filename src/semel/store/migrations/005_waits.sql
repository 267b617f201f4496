-- What each `ctx.sleep`, `ctx.receive` and `ctx.remember` of a workflow came to. A row is never
-- changed, so every pass is told the same. store/journal.py owns this table and the next.
CREATE TABLE semel_answers (
    workflow text COLLATE "C" NOT NULL,
    question text COLLATE "C" NOT NULL,
    at double precision NOT NULL,
    position integer NOT NULL,
    signal text COLLATE "C",
    value text,
    PRIMARY KEY (workflow, question)
);

-- When a sleep or a receive that has no answer yet will end. It is `relative` if it was given as a
-- duration, and not as a date.
CREATE TABLE semel_timers (
    workflow text COLLATE "C" NOT NULL,
    question text COLLATE "C" NOT NULL,
    ends_at double precision NOT NULL,
    relative integer NOT NULL,
    PRIMARY KEY (workflow, question)
);

-- A signal is addressed by its workflow's key, as it may come before the workflow does. Receiving
-- it moves its value to semel_answers. store/signals.py owns this table.
CREATE TABLE semel_signals (
    app text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    position integer NOT NULL,
    sent_at double precision NOT NULL,
    actor text,
    sending text NOT NULL,
    delivered integer NOT NULL,
    digests text NOT NULL,
    value text,
    PRIMARY KEY (key, action, app, name, id)
);
CREATE INDEX semel_signals_in_order ON semel_signals (key, action, app, position);
CREATE INDEX semel_signals_to_receive ON semel_signals (key, action, app, name, position, id)
    WHERE value IS NOT NULL;
CREATE INDEX semel_signals_to_deliver ON semel_signals (app, sent_at) WHERE delivered = 0;
CREATE INDEX semel_answers_by_signal ON semel_answers (workflow, signal) WHERE signal IS NOT NULL;

-- Workflows whose code does not fit the children that they have, or their results. See core/parking.py.
CREATE INDEX semel_diverged ON semel_commands (app, seq)
    WHERE code IN ('diverged', 'lacks_result') AND state = 'pending';
