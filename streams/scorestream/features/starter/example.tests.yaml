# `scorestream test` scores each case's rows in a scratch store, and compares. Add cases of your own.

A ticket is open until the day on which it is resolved:
  now: 2026-03-05 12:00
  rows: |
    id, opened_at,        updated_at,       resolved_at,      priority, team
    1,  2026-03-02 08:00, 2026-03-02 08:00, ,                 High,     Network
    1,  2026-03-02 08:00, 2026-03-04 11:30, 2026-03-04 11:30, High,     Network
    2,  2026-03-03 09:15, 2026-03-03 09:15, ,                 Low,      Desk
  scores:
    open: {2026-03-02 to 2026-03-04: [1, 2, 1]}
    open --by team: {2026-03-03: {Desk: 1, Network: 1}}
    hours_to_resolve: {2026-03-03: none, 2026-03-04: 51.5}
