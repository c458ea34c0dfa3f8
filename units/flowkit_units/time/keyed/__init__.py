"""A Scheduler with `key`, which holds a schedule for each key."""
