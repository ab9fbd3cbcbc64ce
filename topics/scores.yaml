purpose: The scores, in one message for each indicator, choice of breakdowns, domain and period.
partitions: 1
config:
  cleanup.policy: compact
  segment.ms: 3600000  # the open segment is never compacted
  max.compaction.lag.ms: 86400000  # so that what was erased is gone within a day
access: [read, write]
key:
  description: The indicator, its breakdowns, the domain, the period's start and the part, as a JSON array.
  type: array
  prefixItems:
    - {type: string}
    - {type: array, items: {type: string}, maxItems: 2}
    - {type: [string, "null"]}
    - {type: string, format: date-time}
    - {type: integer, minimum: 0}
value:
  description: It replaces the last message with its key. A tombstone withdraws that message.
  type: object
  required: [revision, digest, indicator, breakdowns, domain, period, start, end, status, reason, part, parts]
  additionalProperties: false
  properties:
    revision: {type: integer, description: Higher for a later state of the report. All parts have the same.}
    digest: {type: string, description: "Of the period, the status, the reason and the scores of all parts."}
    indicator: {type: string}
    breakdowns: {type: array, items: {type: string}, maxItems: 2, description: Empty for the total.}
    domain: {type: [string, "null"], description: With all domains below it. Null for all records.}
    period: {type: string, description: Its name in the definitions' time zone.}
    start: {type: string, format: date-time}
    end: {type: string, format: date-time, description: The next period's start.}
    status: {enum: [live, final, estimated, withheld]}
    reason: {type: [string, "null"], description: "Why it is withheld, or why its value is an estimate."}
    notes:
      description: On all scores of the indicator. Only if there are any, and only in a period that is still live.
      type: array
      items: {type: string}
    part: {type: integer, minimum: 0}
    parts: {type: integer, minimum: 1}
    value: {type: [number, "null"], description: The total. Only without breakdowns.}
    cells:
      description: >-
        Only with breakdowns. By element, the score, or for a pair the scores by element of the second breakdown.
        Unmatched is the empty string. Null if withheld.
      type: [object, "null"]
      additionalProperties:
        type: [number, "null", object]
        additionalProperties: {type: [number, "null"]}
