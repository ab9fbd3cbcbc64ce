"""The stages that a change passes, in order. `steps` lists them for the agents and the commands that drive them.

1. `ingest` turns messages into versions.
2. `watermarks` notes up to what time each table has been read.
3. `score` turns versions into deltas.
4. `compact` totals the deltas into blocks, from which scores are read.
5. `materialize` stores the scores as reports.
6. `publish` sends the reports to the scores topic.

`rebuild` runs them for a new generation, beside the served one. `job_log` writes the log of a load, a rebuild or
any other job.
"""
