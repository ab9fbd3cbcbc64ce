"""What an operator asks and does: status, loading files, dead letters, resuming a table and recollecting."""
