# Scorestream's definitions. Change them to fit your records, then run `scorestream check`.
# They fit a file such as this one:
#
#   id,opened_at,updated_at,resolved_at,priority,team
#   1,2026-03-02 08:00,2026-03-02 08:00,,High,Network
#   1,2026-03-02 08:00,2026-03-04 11:30,2026-03-04 11:30,High,Network
#   2,2026-03-03 09:15,2026-03-03 09:15,,Low,Desk

timezone: UTC  # periods are cut here

tables:
  ticket:
    topics: [tickets]
    key: id
    updated_at: updated_at  # orders a record's versions
    created_at: opened_at  # a record counts from here
    fields:  # any other field is text
      resolved_at: datetime

sources:
  new:
    table: ticket
    where: opened_at >= period_start AND opened_at < period_end
  open:
    table: ticket
    where: opened_at < period_end AND (resolved_at IS NULL OR resolved_at >= period_end)
  resolved:
    table: ticket
    where: resolved_at >= period_start AND resolved_at < period_end

breakdowns:
  priority: {value: priority}
  team: {value: team}

indicators:
  new: {source: new, aggregate: count, breakdowns: [priority, team]}
  open: {source: open, aggregate: count, breakdowns: [priority, team]}
  resolved: {source: resolved, aggregate: count, breakdowns: [priority, team]}
  hours_to_resolve: {source: resolved, aggregate: average, value: "hours_between(opened_at, resolved_at)"}

dashboards:
  review:
    title: Weekly review
    frequency: weekly
    filters: [priority, team]
    tiles:
      - {indicator: open}
      - {indicator: new}
      - {indicator: resolved}
      - {indicator: hours_to_resolve}
      - {indicator: [new, resolved], show: line}
      - {indicator: open, by: priority, show: stacked}
      - {indicator: [open, new, resolved], by: team, show: table}
