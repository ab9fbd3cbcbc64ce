"""The table cleaner deletes old rows, scores and versions by rule, and erases single records on request.

`runs` begins a run of a rule. In the `pool`, producers split the run into chunks and consumers delete them. What they
work on is `rows`, `scores` or `versions`. `forgetting` erases a record.
"""
