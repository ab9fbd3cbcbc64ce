# What the demo adds to scorestream.yaml, which the benchmarks use as it is.
indicators:
  new: {title: New incidents}
  open: {title: Open incidents, direction: minimize}
  resolved: {title: Resolved incidents, direction: maximize}
  new_critical: {title: New critical incidents, direction: minimize}
  open_reassigned: {title: Open and reassigned, direction: minimize}
  resolved_in_sla: {title: Resolved within the SLA, direction: maximize}
  open_age_hours: {title: Summed age of open incidents, direction: minimize, unit: "{0} h", precision: 0}
  resolved_reassignments: {title: Reassignments of resolved incidents, direction: minimize}
  open_average_reassignments: {title: Average reassignments of open incidents, direction: minimize}
  hours_to_resolve: {title: Time to resolve, direction: minimize, unit: "{0} h", precision: 1}
  open_average_age_days: {title: Average age of open incidents, direction: minimize, unit: "{0} days", precision: 1}
  percent_in_sla: {title: SLA attainment, direction: maximize, unit: "%", precision: 1}

targets:
  in_sla: {indicator: percent_in_sla, value: 85}
  backlog: {indicator: open, value: 550}

alerts:
  thresholds:
    sla_missed: {title: SLA missed, indicator: percent_in_sla, below: 85}

controls:
  templates:
    resolved_in_sla:
      title: At least 80% of the last 30 days' resolutions met their SLA
      table: incident
      entity: assignment_group
      where: days_between(resolved_at, as_of) < 30
      percentage: {where: made_sla}
      target: 80
      at_target: pass
      sample: {fields: [number]}
    stale_incidents:
      title: No incident has been open for more than 14 days
      table: incident
      entity: assignment_group
      where: resolved_at IS NULL AND days_between(opened_at, as_of) > 14
      at_target: fail
      sample: {fields: [number, priority]}
    backlog:
      title: Fewer than 5,000 incidents are open
      type: score
      indicator: open
      target: 5000
      at_target: fail
    access_review:
      type: manual
      frequency: quarterly
      instructions: Confirm that all who can close incidents still work on the desk.

  items:
    desk_emea: {title: Service levels, entity: Service Desk EMEA, templates: [resolved_in_sla, stale_incidents]}
    network_emea: {title: Service levels, entity: Network EMEA, templates: [resolved_in_sla, stale_incidents]}
    cloud_apac: {title: Service levels, entity: Cloud APAC, templates: [resolved_in_sla, stale_incidents]}
    erp_japan: {title: Service levels, entity: ERP Japan, templates: [resolved_in_sla, stale_incidents]}
    access: {title: Access is reviewed, owner: desk manager, templates: [access_review]}
    overload: {kind: risk, title: The desk falls behind, templates: [backlog]}

dashboards:
  desk:
    title: Weekly review
    frequency: weekly
    filters: [group, priority, category]
    tiles:
      - {indicator: open}
      - {indicator: new}
      - {indicator: percent_in_sla}
      - {indicator: hours_to_resolve}
      - {indicator: [new, resolved], show: line, title: New and resolved}
      - {indicator: open, by: priority, show: stacked}
      - {indicator: new, by: category, show: bars}
      - {indicator: [open, percent_in_sla], by: group, show: leaderboard, title: Groups with the largest backlog}
      - {indicator: open, by: [location, priority], show: heat_map, top: 7}
      - {indicator: percent_in_sla, show: line}
      - {indicator: [new, resolved, hours_to_resolve, open_average_age_days], by: priority, show: table}
      - indicator: open_age_hours
        show: records
        title: Oldest open incidents, with their age in hours
        fields: [number, short_description, priority, assignment_group, state]
        top: 5
