# Prometheus alert rules for semel. List this file under `rule_files`, and tune the thresholds.
# Every server on a ledger reports the same figures, so they are joined with `max`, never `sum`.
groups:
  - name: semel
    rules:
      - alert: SemelCommandInDoubt
        expr: max by (app, action) (semel_in_doubt_oldest_age_seconds) > 900
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.app }}: a {{ $labels.action }} has been in doubt for over 15 minutes"
          description: Look for it at the target, then resolve it. See `semel list --state in_doubt`.

      - alert: SemelConflict
        expr: max by (app, action) (semel_conflicting_commands) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.app }}: evidence about a {{ $labels.action }} contradicts a decision"
          description: An effect may have happened twice. See `semel list --conflict`.

      - alert: SemelUnknownOutcomes
        expr: max by (app, action) (increase(semel_attempts_unknown_total[10m])) > 5
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.app }}: attempts at {{ $labels.action }} are not coming back"
          description: The target may be down. Consider `semel pause`, which limits the doubts.

      - alert: SemelNoWorker
        expr: >
          max by (app, action) (semel_backlog_commands) > 0
          and max by (app, action) (semel_action_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.app }}: no live worker serves {{ $labels.action }}"
          description: Start one with `semel worker APP`.

      - alert: SemelBacklogIsOld
        expr: >
          max by (app, action) (semel_backlog_oldest_age_seconds) > 300
          and max by (app, action) (semel_action_paused) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }}: {{ $labels.action }} is over 5 minutes behind"
          description: Add workers, or raise the action's concurrency or rate.

      - alert: SemelActionPaused
        expr: max by (app, action) (semel_action_paused) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }}: {{ $labels.action }} is paused"
          description: Once the target is well, run `semel resume`.

      - alert: SemelApprovalWaiting
        expr: max by (app, action) (semel_held_oldest_age_seconds) > 4 * 3600
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }}: a {{ $labels.action }} has awaited approval for 4 hours"
          description: See `semel list --state held`.

      - alert: SemelBudgetSpent
        expr: max by (app, budget) (semel_budget_spent) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }}: the budget {{ $labels.budget }} is spent"
          description: See `semel budgets`.

      - alert: SemelManyFailures
        expr: >
          max by (app, action) (rate(semel_commands_finished_total{state="failed"}[15m]))
          / sum by (app, action) (max by (app, action, state) (rate(semel_commands_finished_total[15m])))
          > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }}: over a tenth of {{ $labels.action }} commands fail"
          description: Their effects did not happen. See `semel list --state failed`.

      - alert: SemelSlowTarget
        expr: >
          histogram_quantile(0.95,
          max by (app, action, le) (rate(semel_attempt_duration_seconds_bucket[15m]))) > 10
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }}: one {{ $labels.action }} in twenty takes over 10 seconds"
          description: An attempt that passes its timeout goes into doubt.

      - alert: SemelSilent
        expr: absent(semel_workers)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No semel server reports metrics
          description: The servers are down, or their ledger does not answer.
