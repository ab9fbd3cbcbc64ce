"""The store: its tables, and how they are read and written, on SQLite and PostgreSQL alike.

In the order in which a change passes them: `inputs` (offsets), `archive` (what arrived), `segments` (versions),
`state` (those versions in memory), `aggregates` (deltas) and `reports`. `generations`, `streams` and `builds` say which
of those are served.
"""
