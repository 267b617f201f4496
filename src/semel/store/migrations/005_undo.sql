-- Undoing a workflow covers the steps that it shares with others.
CREATE INDEX semel_shared_by_workflow ON semel_shared_steps (workflow);

-- Failed undos wait for a person. store/attention.py repeats the condition word for word.
CREATE INDEX semel_failed_undos ON semel_commands (app, seq)
    WHERE state = 'failed' AND substr(action, 1, 11) = 'semel.undo:' AND dismissed = 0;
