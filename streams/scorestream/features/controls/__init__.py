"""Control indicators: runs in three stages, with their results, issues, tasks and evidence."""
