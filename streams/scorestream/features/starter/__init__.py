"""Starting definitions, guessed from a sample of records."""
