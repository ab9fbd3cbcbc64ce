"""Jobs: closed periods, collections, recollections and scheduled runs, each with a state and a log."""
