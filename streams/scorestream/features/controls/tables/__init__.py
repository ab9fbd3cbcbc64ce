"""The tables in which controls keep their items, runs, results and tasks."""
