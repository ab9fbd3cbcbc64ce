# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a worker goes, and another is blocked
    interval: 1m
    input_series:
      - {series: 'up{job="scorestream", instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="scorestream", instance="b"}', values: 1x12}
      - {series: 'scorestream_generation{instance="a"}', values: 1 1 stale}
      - {series: 'scorestream_agent_blocked{instance="b", agent="watch"}', values: 0 0 1x10}
      - {series: 'scorestream_agent_blocked{instance="b", agent="scoring"}', values: 0 0 1x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: ScorestreamWorkerDown}
      - {eval_time: 3m, alertname: ScorestreamAgentBlocked}
      - {eval_time: 6m, alertname: ScorestreamNoLeader}
      - eval_time: 4m
        alertname: ScorestreamWorkerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: scorestream, instance: a}
            exp_annotations: {summary: "a gives no metrics: it or the store is away, or the token is refused"}
      - eval_time: 4m
        alertname: ScorestreamAgentBlocked
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: b is waiting for Kafka or the store}
      - eval_time: 7m
        alertname: ScorestreamNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker leads, so periods do not close and the alerts on the installation are silent

  - name: a worker that vanishes from DNS alerts, and a rollout does not
    interval: 1m
    input_series:
      - {series: 'up{job="scorestream", instance="a"}', values: 1x60}
      - {series: 'up{job="scorestream", instance="b"}', values: 1x25 stale}
      - {series: 'up{job="scorestream", instance="c"}', values: _x20 1x20 stale}
    alert_rule_test:
      - {eval_time: 35m, alertname: ScorestreamWorkersMissing}
      - {eval_time: 47m, alertname: ScorestreamWorkerDown}
      - eval_time: 47m
        alertname: ScorestreamWorkersMissing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Workers have vanished: 1 fewer are found than over the last two hours"}

  - name: failures alert when a producer is new or the lead has just changed hands, but old ones do not
    interval: 1m
    input_series:
      - {series: 'scorestream_producer_failed_messages_total{instance="b", id="new", topic="t"}', values: _x30 4x30}
      - {series: 'scorestream_producer_failed_messages_total{instance="a", id="old", topic="t"}', values: 9x27 stale}
      - {series: 'scorestream_producer_failed_messages_total{instance="b", id="old", topic="t"}', values: _x30 9x30}
      - {series: 'scorestream_producer_failed_messages_total{instance="a", id="more", topic="t"}', values: 0x27 stale}
      - {series: 'scorestream_producer_failed_messages_total{instance="b", id="more", topic="t"}', values: _x30 2x30}
    alert_rule_test:
      - eval_time: 31m
        alertname: ScorestreamProducerFailing
        exp_alerts:
          - exp_labels: {severity: warning, id: more, topic: t}
            exp_annotations: {summary: Sends of producer more to t are failing}
          - exp_labels: {severity: warning, id: new, topic: t}
            exp_annotations: {summary: Sends of producer new to t are failing}
      - {eval_time: 50m, alertname: ScorestreamProducerFailing}

  - name: an alert fires once and on time while the lead changes hands
    interval: 1m
    input_series:
      - {series: 'scorestream_recollection_phase{instance="a", phase="stopped"}', values: 1x3 stale}
      - {series: 'scorestream_recollection_phase{instance="b", phase="stopped"}', values: _x3 1x5}
      - {series: 'scorestream_table_state{instance="a", table="incident", state="stopped"}', values: 1x3 stale}
      - {series: 'scorestream_table_state{instance="b", table="incident", state="stopped"}', values: _x3 1x5}
      - {series: 'scorestream_table_state{instance="a", table="team", state="behind"}', values: 1x3 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: ScorestreamRecollectionStopped}
      - eval_time: 5m
        alertname: ScorestreamRecollectionStopped
        exp_alerts:
          - exp_labels: {severity: warning, phase: stopped}
            exp_annotations: {summary: A recollection cannot go on; 'scorestream status' says why}
      - eval_time: 3m
        alertname: ScorestreamTableNotRead
        exp_alerts:
          - exp_labels: {severity: critical, table: incident, state: stopped}
            exp_annotations: {summary: Table incident is stopped; 'scorestream status' says why}

  - name: falling behind alerts, and catching up does not
    interval: 1m
    input_series:
      - {series: 'scorestream_source_scored_timestamp_seconds{source="stuck"}', values: 60x20}
      - {series: 'scorestream_source_scored_timestamp_seconds{source="fresh"}', values: 0+60x20}
      - {series: 'scorestream_table_lag_messages{table="growing"}', values: 200000+1000x20}
      - {series: 'scorestream_table_lag_messages{table="shrinking"}', values: 900000-1000x20}
      - {series: 'scorestream_table_lag_messages{table="small"}', values: 0+10x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: ScorestreamScoresStale
        exp_alerts:
          - exp_labels: {severity: warning, source: stuck}
            exp_annotations: {summary: Scores of source stuck are more than 5 minutes behind}
      - eval_time: 15m
        alertname: ScorestreamLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, table: growing}
            exp_annotations: {summary: Table growing gets messages faster than they are read}

  - name: limits
    interval: 1m
    input_series:
      - {series: 'scorestream_limit_allowed{limit="max_rows_per_source", subject="open"}', values: 100x10}
      - {series: 'scorestream_limit_used{limit="max_rows_per_source", subject="open"}', values: 80x10}
      - {series: 'scorestream_limit_breached_periods{limit="max_rows_per_source", subject="open"}', values: 0x10}
      - {series: 'scorestream_limit_allowed{limit="max_rows_per_source", subject="new"}', values: 100x10}
      - {series: 'scorestream_limit_used{limit="max_rows_per_source", subject="new"}', values: 79x10}
      - {series: 'scorestream_limit_breached_periods{limit="max_rows_per_source", subject="new"}', values: 2x10}
      - {series: 'scorestream_limit_used{limit="max_errors", subject="incident"}', values: 0 1x9}
    alert_rule_test:
      - {eval_time: 0m, alertname: ScorestreamDeadLetters}
      - eval_time: 1m
        alertname: ScorestreamDeadLetters
        exp_alerts:
          - exp_labels: {severity: info, limit: max_errors, subject: incident}
            exp_annotations: {summary: incident has new dead letters this hour}
      - eval_time: 5m
        alertname: ScorestreamLimitNear
        exp_alerts:
          - exp_labels: {severity: warning, limit: max_rows_per_source, subject: open}
            exp_annotations: {summary: open uses 80% of max_rows_per_source}
      - eval_time: 5m
        alertname: ScorestreamLimitBreached
        exp_alerts:
          - exp_labels: {severity: warning, limit: max_rows_per_source, subject: new}
            exp_annotations: {summary: "new is past max_rows_per_source, so scores are withheld"}

  - name: failures alert, but not an old job, a rule that is off or a counter's reset at midnight
    interval: 1m
    input_series:
      - {series: 'scorestream_last_job_failed{kind="period"}', values: 1x10}
      - {series: 'scorestream_last_job_timestamp_seconds{kind="period"}', values: 0x10}
      - {series: 'scorestream_last_job_failed{kind="collection"}', values: 1x10}
      - {series: 'scorestream_last_job_timestamp_seconds{kind="collection"}', values: -90000x10}
      - {series: 'scorestream_producer_failed_messages_total{id="sync", topic="incident"}', values: 0x4 3x5}
      - {series: 'scorestream_producer_failed_messages_total{id="mended", topic="incident"}', values: 7x4 0x5}
      - {series: 'scorestream_control_indicators{template="sla", outcome="error"}', values: 2x10}
      - {series: 'scorestream_control_indicators{template="sla", outcome="fail"}', values: 9x10}
      - {series: 'scorestream_cleaner_last_run_failed{rule="mail"}', values: 1x10}
      - {series: 'scorestream_cleaner_rule_active{rule="mail"}', values: 1x10}
      - {series: 'scorestream_cleaner_last_run_failed{rule="logs"}', values: 1x10}
      - {series: 'scorestream_cleaner_rule_active{rule="logs"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: ScorestreamJobFailed
        exp_alerts:
          - exp_labels: {severity: warning, kind: period}
            exp_annotations: {summary: The latest job of the kind 'period' stopped or had errors}
      - eval_time: 10m
        alertname: ScorestreamProducerFailing
        exp_alerts:
          - exp_labels: {severity: warning, id: sync, topic: incident}
            exp_annotations: {summary: Sends of producer sync to incident are failing}
      - eval_time: 10m
        alertname: ScorestreamControlErrors
        exp_alerts:
          - exp_labels: {severity: warning, template: sla, outcome: error}
            exp_annotations: {summary: Control indicators of the template sla could not be evaluated}
      - eval_time: 10m
        alertname: ScorestreamCleanerFailed
        exp_alerts:
          - exp_labels: {severity: warning, rule: mail}
            exp_annotations: {summary: The latest run of the cleaner's rule mail failed}
