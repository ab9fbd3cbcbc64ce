# ServiceNow's standard incident indicators, for records of the `incident` table with their stored values:
# codes such as `state: 7`, and times in UTC. XML exports and the Table API give those by default.

timezone: UTC  # where days are cut; use the "Run as tz" of your collection jobs

tables:
  incident:
    topics: [servicenow.incident]
    # pull: {table: incident}  # polls the Table API, if no feed fills the topic
    key: sys_id
    updated_at: sys_updated_on
    # sequence: sys_mod_count  # orders changes within one second, if they can arrive out of order
    created_at: opened_at  # a record counts from here, even if it was entered later
    milestones: [resolved_at, closed_at]  # they count on their day, however late they are seen; add your own
    keep: [number, short_description]  # for record lists
    fields: {reassignment_count: integer}
    # To count incidents by their tasks, take the `#` off these lines and off `open_many_tasks`, and collect the tasks too.
#    rollups:
#      tasks: {table: incident_task, field: incident}
#  incident_task: {topics: [servicenow.incident_task], key: sys_id, updated_at: sys_updated_on, created_at: sys_created_on}

# "Today" is the day being scored.
sources:
  new:
    title: Incidents.New
    table: incident
    query: opened_atONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()
  open:  # opened by the day's end, not resolved by then, and not canceled
    title: Incidents.Open
    table: incident
    query: opened_at<=javascript:gs.endOfToday()^resolved_atISEMPTY^ORresolved_at>javascript:gs.endOfToday()^state!=8
  resolved:
    title: Incidents.Resolved
    table: incident
    query: resolved_atONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()
  closed:
    title: Incidents.Closed
    table: incident
    query: closed_atONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()

breakdowns:
  priority:
    title: Priority
    value: priority
    labels: {1: 1 - Critical, 2: 2 - High, 3: 3 - Moderate, 4: 4 - Low, 5: 5 - Planning}
  category: {title: Category, value: category}
  assignment_group:
    title: Assignment Group
    value: assignment_group  # a sys_id; assignment_group.display_value is the name, if your records carry it
  state:
    title: State
    value: state
    labels: {1: New, 2: In Progress, 3: On Hold, 6: Resolved, 7: Closed, 8: Canceled}
  age:
    title: Age
    value: days_between(opened_at, period_end - INTERVAL '1 second')  # ages run to the day's last second, `score_end`
    buckets:  # the start is included and the end is not
      00-01 Day: [0, 1]
      01-05 Days: [1, 6]
      06-30 Days: [6, 31]
      31-90 Days: [31, 91]
      90+ Days: [91, null]

indicators:
  # New incidents
  new:
    title: Number of new incidents
    source: new
    direction: minimize
    breakdowns: &common [priority, category, assignment_group]
  percent_new_critical:
    title: "% of new critical incidents"
    formula: "[[new > priority = 1 - Critical]] / [[new]] * 100"
    <<: &low_share {unit: "%", precision: 2, direction: minimize}
  backlog_growth:
    title: Incident backlog growth
    formula: "[[new]] - [[resolved]]"
    direction: minimize

  # Open incidents
  open:
    title: Number of open incidents
    <<: &of_open {source: open, direction: minimize, breakdowns: [priority, category, assignment_group, state, age]}
  open_reassigned:
    title: Number of reassigned open incidents
    <<: *of_open
    query: reassignment_count>0
  open_not_updated_5d:
    title: Number of open incidents not updated in last 5 days
    <<: *of_open
    query: sys_updated_onRELATIVELE@dayofweek@ago@5
  open_not_updated_30d:
    title: Number of open incidents not updated in last 30 days
    <<: *of_open
    query: sys_updated_onRELATIVELE@dayofweek@ago@30
  open_age_hours:
    title: Summed age of open incidents
    <<: *of_open
    aggregate: sum
    value: hours_between(opened_at, period_end - INTERVAL '1 second')
    unit: hours
  open_update_age_hours:  # needs each record's changes: from one export, days before its last update come out negative
    title: Summed age of last update of open incidents
    <<: *of_open
    aggregate: sum
    value: hours_between(sys_updated_on, period_end - INTERVAL '1 second')
    unit: hours
  open_reassignments:
    title: Summed re-assignment of open incidents
    <<: *of_open
    aggregate: sum
    value: reassignment_count
  average_age:
    title: Average age of open incidents
    formula: "[[open_age_hours]] / [[open]] / 24"
    <<: &days {unit: days, precision: 2, direction: minimize}
  average_update_age:
    title: Average age of last update of open incidents
    formula: "[[open_update_age_hours]] / [[open]] / 24"
    <<: *days
  average_reassignments:
    title: Average reassignment of open incidents
    formula: "[[open_reassignments]] / [[open]]"
    precision: 2
    direction: minimize
  percent_reassigned:
    title: "% of open incidents reassigned at least once"
    formula: "[[open_reassigned]] / [[open]] * 100"
    <<: *low_share
  percent_not_updated_5d:
    title: "% of open incidents not updated in last 5 days"
    formula: "[[open_not_updated_5d]] / [[open]] * 100"
    <<: *low_share
  percent_not_updated_30d:
    title: "% of open incidents not updated in last 30 days"
    formula: "[[open_not_updated_30d]] / [[open]] * 100"
    <<: *low_share

  # Resolved incidents
  resolved:
    title: Number of resolved incidents
    <<: &of_resolved {source: resolved, direction: maximize, breakdowns: *common}
  resolved_by_first_group:
    title: Number of resolved incidents by first assigned group
    <<: *of_resolved
    query: reassignment_count=0
  resolved_same_day:
    title: Number of incidents resolved on the same day opened
    <<: *of_resolved
    query: resolved_atSAMEASopened_at@day
  resolved_hours:
    title: Summed duration of resolved incidents
    <<: *of_resolved
    aggregate: sum
    value: hours_between(opened_at, resolved_at)
    unit: hours
    direction: minimize
  average_resolution_time:
    title: Average resolution time of resolved incidents
    formula: "[[resolved_hours]] / [[resolved]] / 24"
    <<: *days
  percent_resolved_by_first_group:
    title: "% of incidents resolved without reassigning"
    formula: "[[resolved_by_first_group]] / [[resolved]] * 100"
    <<: &high_share {unit: "%", precision: 2, direction: maximize}
  percent_resolved_same_day:
    title: "% of incidents resolved on the same day opened"
    formula: "[[resolved_same_day]] / [[resolved]] * 100"
    <<: *high_share

  # From each incident's own history. These need its changes: one export shows a single state and group.
  open_hours_running:
    title: Average age of open incidents without time on hold
    <<: *of_open
    aggregate: average
    value: hours_while(state <> 3)  # name a calendar, as in hours_while(state <> 3, 'desk'), for office hours
    unit: hours
  open_bounced:
    title: Number of open incidents that changed group three times or more
    <<: *of_open
    where: times_changed(assignment_group) >= 3
  resolved_hours_running:
    title: Average resolution time without time on hold
    <<: &resolved_time {<<: *of_resolved, aggregate: average, unit: hours, direction: minimize}
    value: hours_between(opened_at, resolved_at) - hours_while(state = 3)
  resolved_hours_to_start:
    title: Average time until work began on resolved incidents
    <<: *resolved_time
    value: hours_between(opened_at, first_time(state = 2))
#  open_many_tasks: {title: Number of open incidents with more than three tasks, <<: *of_open, where: tasks > 3}

  # Closed incidents. Close codes differ between releases: compare these with yours.
  closed:
    title: Number of closed incidents
    <<: &of_closed {source: closed, direction: maximize, breakdowns: *common}
  closed_by_self_service:
    title: Number of incidents closed by self-service
    <<: *of_closed
    query: close_codeINResolved by caller,Closed/Resolved by Caller
  closed_not_solved:
    title: Number of incidents not solved
    <<: *of_closed
    query: close_codeINNot Solved (Not Reproducible),Not Solved (Too Costly)
    direction: minimize
  closed_hours:
    title: Summed duration of closed incidents
    <<: *of_closed
    aggregate: sum
    value: hours_between(opened_at, closed_at)
    unit: hours
    direction: minimize
  average_close_time:
    title: Average close time of incidents
    formula: "[[closed_hours]] / [[closed]] / 24"
    <<: *days
  percent_self_service:
    title: "% of incidents closed by self-service"
    formula: "[[closed_by_self_service]] / [[closed]] * 100"
    <<: *high_share
  percent_not_solved:
    title: "% of incidents not solved"
    formula: "[[closed_not_solved]] / [[closed]] * 100"
    <<: *low_share

dashboards:
  incidents:
    title: Incident review
    frequency: weekly
    filters: [assignment_group, priority, category]
    tiles:
      - {indicator: open, title: Open incidents}
      - {indicator: new, title: New incidents}
      - {indicator: average_resolution_time, title: Time to resolve}
      - {indicator: percent_resolved_by_first_group, title: Resolved without reassigning}
      - {indicator: [new, resolved], show: line, title: New and resolved}
      - {indicator: open, by: priority, show: stacked, title: Open by priority}
      - {indicator: open, by: age, show: bars, title: Open by age}
      - {indicator: [open, average_age], by: assignment_group, show: leaderboard, title: Groups with the largest backlog}
      - {indicator: open, by: [state, priority], show: heat_map, title: Open by state and priority}
      - {indicator: new, by: category, show: bars, title: New by category}
      - title: Quality
        show: table
        indicator: [percent_new_critical, percent_reassigned, percent_not_updated_5d, percent_resolved_same_day]
      - title: Oldest open incidents, with their age in hours
        show: records
        indicator: open_age_hours
        fields: [number, short_description, priority, assignment_group, state]
