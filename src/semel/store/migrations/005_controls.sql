-- What has been taken from each cap. `scope` is empty for an app's own caps, `value` is that of the
-- argument which the budget is `per`, and `period` is when the period started. `used` is decimal
-- text, which is exact on both databases.
CREATE TABLE semel_spending (
    scope text COLLATE "C" NOT NULL,
    app text COLLATE "C" NOT NULL,
    budget text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL,
    period double precision NOT NULL,
    used text NOT NULL,
    charged_at double precision NOT NULL,
    PRIMARY KEY (scope, app, budget, value, period)
);
CREATE INDEX semel_spending_lately ON semel_spending (scope, app, budget, value, charged_at);

-- Commands that wait for an app's cap to renew, so that they can go sooner if it has room again.
CREATE TABLE semel_budget_waits (
    command text COLLATE "C" NOT NULL PRIMARY KEY,
    app text COLLATE "C" NOT NULL,
    budget text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL,
    amount double precision NOT NULL,
    place bigint NOT NULL
);
CREATE INDEX semel_budget_queue ON semel_budget_waits (app, budget, value, place);

-- Each budget as the latest worker to start declared it, for processes without the app's code.
CREATE TABLE semel_budgets (
    app text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    cap text NOT NULL,
    every text,
    timezone text,
    per text,
    when_over text NOT NULL,
    PRIMARY KEY (app, name)
);
