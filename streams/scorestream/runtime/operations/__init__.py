"""What an operator asks and does: status, dead letters, resuming a table, recollecting."""
