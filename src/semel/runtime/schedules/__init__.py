"""Schedules: `ticks` fires one, `declared` is `app.schedule`, and `keeper` follows deploys."""
