purpose: A message for each alert that a threshold or a control chart fires.
feature: alerts
partitions: 1
config:
  cleanup.policy: compact
access: [read, write]
key:
  description: The rule, the kind and the period's start, as a JSON array. No two alerts have the same.
  type: array
  prefixItems:
    - {type: string}
    - {type: string}
    - {type: string, format: date-time}
value:
  type: object
  required: [id, at, rule, kind, indicator, elements, series, domain, period, start, value, limit, title, text]
  additionalProperties: false
  properties:
    id: {type: integer, description: As `scorestream alerts` lists it.}
    at: {type: string, format: date-time, description: When it fired.}
    rule: {type: string, description: The name of the threshold or the signal.}
    kind: {enum: [above, below, all_time_high, all_time_low, outlier, short_run, long_run, quiet]}
    indicator: {type: string}
    elements:
      description: By breakdown, as the rule names them. Null is Unmatched.
      type: object
      additionalProperties: {type: [string, "null"]}
    series: {type: [string, "null"]}
    domain: {type: [string, "null"], description: With all domains below it. Null for all records.}
    period: {type: string, description: Its name in the definitions' time zone.}
    start: {type: string, format: date-time}
    value: {type: number, description: The score when it fired.}
    limit: {type: number, description: "The threshold, the record until then, or the chart's line that was passed."}
    title: {type: string, description: The rule's title or name.}
    text: {type: string, description: The alert as a sentence.}
