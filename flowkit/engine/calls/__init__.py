"""Runs the attempts of units that call out: concurrency, order, retries and rate limits."""
