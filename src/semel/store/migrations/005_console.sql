-- Blocks of `seq` whose commands changed in a way that `changed_at` cannot show, as by deletion.
-- Whoever keeps counts of a block counts it again when `at` differs. See store/counting.py.
CREATE TABLE semel_recounts (
    block bigint PRIMARY KEY,
    at double precision NOT NULL
);
