# `max without (instance)` keeps an alert the same when another worker takes the lead.
groups:
  - name: scorestream
    rules:
      - alert: ScorestreamWorkerDown
        expr: up{job="scorestream"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gives no metrics: it or the store is away, or the token is refused"

      # A worker that is found by DNS leaves no `up` of 0 behind. The median is not moved by a rollout's extra worker.
      - alert: ScorestreamWorkersMissing
        expr: |
          quantile_over_time(0.5, count(up{job="scorestream"})[2h:1m])
            - (count(up{job="scorestream"}) or vector(0)) >= 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Workers have vanished: {{ $value }} fewer are found than over the last two hours"

      - alert: ScorestreamNoLeader
        expr: absent(scorestream_generation)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker leads, so periods do not close and the alerts on the installation are silent

      - alert: ScorestreamAgentBlocked
        expr: max without (agent) (scorestream_agent_blocked) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is waiting for Kafka or the store"

      - alert: ScorestreamTableNotRead
        expr: max without (instance) (scorestream_table_state{state=~"stopped|unreadable"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Table {{ $labels.table }} is {{ $labels.state }}; 'scorestream status' says why"

      - alert: ScorestreamScoresStale
        expr: time() - max without (instance) (scorestream_source_scored_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Scores of source {{ $labels.source }} are more than 5 minutes behind

      - alert: ScorestreamLagGrowing
        expr: |
          max without (instance) (scorestream_table_lag_messages) > 100000
            and max without (instance) (deriv(scorestream_table_lag_messages[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Table {{ $labels.table }} gets messages faster than they are read

      - alert: ScorestreamDeadLetters
        expr: max without (instance) (scorestream_limit_used{limit="max_errors"}) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.subject }} has new dead letters this hour"

      - alert: ScorestreamLimitNear
        expr: max without (instance) (scorestream_limit_used / scorestream_limit_allowed) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} uses {{ $value | humanizePercentage }} of {{ $labels.limit }}"

      - alert: ScorestreamLimitBreached
        expr: max without (instance) (scorestream_limit_breached_periods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} is past {{ $labels.limit }}, so scores are withheld"

      - alert: ScorestreamJobFailed
        expr: |
          max without (instance) (
            scorestream_last_job_failed == 1 and time() - scorestream_last_job_timestamp_seconds < 86400
          )
        labels: {severity: warning}
        annotations:
          summary: The latest job of the kind '{{ $labels.kind }}' stopped or had errors

      - alert: ScorestreamRecollectionStopped
        expr: max without (instance) (scorestream_recollection_phase{phase="stopped"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A recollection cannot go on; 'scorestream status' says why

      # A new producer's counter can begin above 0, which is no increase.
      - alert: ScorestreamProducerFailing
        expr: |
          increase(max without (instance) (scorestream_producer_failed_messages_total)[15m:1m]) > 0
            or (
              max without (instance) (scorestream_producer_failed_messages_total) > 0
                unless max without (instance) (last_over_time(scorestream_producer_failed_messages_total[1h] offset 15m))
            )
        labels: {severity: warning}
        annotations:
          summary: Sends of producer {{ $labels.id }} to {{ $labels.topic }} are failing

      - alert: ScorestreamControlErrors
        expr: max without (instance) (scorestream_control_indicators{outcome="error"}) > 0
        labels: {severity: warning}
        annotations:
          summary: Control indicators of the template {{ $labels.template }} could not be evaluated

      - alert: ScorestreamCleanerFailed
        expr: max without (instance) (scorestream_cleaner_last_run_failed == 1 and scorestream_cleaner_rule_active == 1)
        labels: {severity: warning}
        annotations:
          summary: The latest run of the cleaner's rule {{ $labels.rule }} failed
