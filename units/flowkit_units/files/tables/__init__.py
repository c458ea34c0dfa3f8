"""What reading and writing CSV must agree on: the layout of a file, and which rows are data."""
