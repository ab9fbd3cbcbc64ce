"""The only truth: one schema on SQLite and PostgreSQL, one module a subject."""
