"""What reaches a run from other threads and other processes."""
