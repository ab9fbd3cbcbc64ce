"""Control indicators test controls and risks against records, and keep results, issues, tasks and evidence.

`planning` begins a run and splits it into batches. The `queues` take each batch through three `stages`: its results
(`evaluation`), its items' `statuses`, and its `evidence`.
"""
