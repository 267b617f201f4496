-- A plan's schedule is now a row of semel_schedules. `ticked_at` and `held` of semel_plans stay, so
-- that a snapshot of format 4 still fits, and are only read to make that row.

-- The names that a plan was given by renaming, each at one of its versions. Its other rows stay
-- under its first name, which its runs' keys are made from.
CREATE TABLE semel_plan_names (
    app text NOT NULL,
    name text NOT NULL,
    stored text NOT NULL,
    version integer NOT NULL,
    PRIMARY KEY (app, name)
);

CREATE TABLE semel_retired_plans (
    app text NOT NULL,
    name text NOT NULL,
    PRIMARY KEY (app, name)
);
