"""Spreads work over other processes. The core never imports this, and runs without it."""
