"""Units that query and write to Devo."""
