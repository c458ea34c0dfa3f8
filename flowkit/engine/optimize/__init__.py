"""Faster ways to the same results. The core never imports them, and runs without them."""
