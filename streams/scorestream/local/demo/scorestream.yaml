# A service desk's incidents. The demo and the benchmarks score the generated year of changes with these definitions.
timezone: UTC

tables:
  incident:
    topics: [servicenow.incident]
    key: sys_id
    updated_at: sys_updated_on
    sequence: sys_mod_count
    fields:
      opened_at: datetime
      resolved_at: datetime
      reassignment_count: integer
      reopen_count: integer
      made_sla: boolean
    keep: [number, short_description]

sources:
  new:
    table: incident
    where: opened_at >= period_start AND opened_at < period_end
  open:
    table: incident
    where: opened_at < period_end AND (resolved_at IS NULL OR resolved_at >= period_end)
  resolved:
    table: incident
    where: resolved_at >= period_start AND resolved_at < period_end

breakdowns:
  priority: {value: priority}
  state: {value: state}
  category: {value: category}
  group: {value: assignment_group}
  location: {value: location}

indicators:
  new:
    source: new
    aggregate: count
    breakdowns: [priority, state, category, group, location]
  open:
    source: open
    aggregate: count
    breakdowns: [priority, state, category, group, location]
  resolved:
    source: resolved
    aggregate: count
    breakdowns: [priority, state, category, group, location]

  new_critical:
    source: new
    aggregate: count
    where: priority = '1 - Critical'
  open_reassigned:
    source: open
    aggregate: count
    where: reassignment_count > 0
    breakdowns: [priority, group]
  resolved_in_sla:
    source: resolved
    aggregate: count
    where: made_sla = TRUE
    breakdowns: [priority, group]

  open_age_hours:
    source: open
    aggregate: sum
    value: hours_between(opened_at, period_end)
    breakdowns: [priority, group]
  resolved_reassignments:
    source: resolved
    aggregate: sum
    value: reassignment_count
    breakdowns: [group]
  open_average_reassignments:
    source: open
    aggregate: average
    value: reassignment_count
  hours_to_resolve:
    source: resolved
    aggregate: average
    value: hours_between(opened_at, resolved_at)
    breakdowns: [priority, group]

  open_average_age_days:
    formula: "[[open_age_hours]] / [[open]] / 24"
  percent_in_sla:
    formula: "100 * [[resolved_in_sla]] / [[resolved]]"
