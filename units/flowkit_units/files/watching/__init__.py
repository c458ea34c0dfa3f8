"""A Source with `watch`: takes each file of a drop folder once, and archives it."""
