# `scorestream test` scores each case's rows in a scratch store, and compares. Add cases of your own.

An incident is open until it is resolved, and a canceled one is not:
  now: 2026-03-05 12:00
  rows:
    incident: |
      sys_id, priority, state, opened_at,        sys_updated_on,   resolved_at
      a,      1,        2,     2026-03-02 08:00, 2026-03-02 08:00,
      a,      1,        6,     2026-03-02 08:00, 2026-03-04 11:30, 2026-03-04 11:30
      b,      3,        1,     2026-03-03 09:15, 2026-03-03 09:15,
      b,      3,        8,     2026-03-03 09:15, 2026-03-04 10:00,
  scores:
    new: {2026-03-02 to 2026-03-04: [1, 1, 0]}
    open: {2026-03-02 to 2026-03-04: [1, 2, 0]}
    open --by priority: {2026-03-03: {1 - Critical: 1, 3 - Moderate: 1}}
