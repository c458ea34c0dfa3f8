"""Units that query and write SQL databases."""
