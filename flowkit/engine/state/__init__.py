"""What a run keeps across restarts, and how that is stored."""
