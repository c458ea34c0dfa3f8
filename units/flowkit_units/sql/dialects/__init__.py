"""What differs between SQLite, PostgreSQL and MySQL."""
