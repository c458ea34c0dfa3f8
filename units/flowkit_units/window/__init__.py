"""The Window unit, which aggregates events over spans of time or counts."""
