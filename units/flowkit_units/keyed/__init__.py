"""Units that remember earlier events by key."""
