"""Jobs: final periods, collections, recollections and scheduled runs, each with a state and a log."""
