# promtool test rules alerts_test.yml: each alert is quiet at 8m and fires at 20m.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'onceward_up{name="redis"}', values: 1x9 0x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardStoreDown}
      - eval_time: 20m
        alertname: OncewardStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, name: redis}
            exp_annotations: {summary: "redis does not answer."}
  - interval: 1m
    input_series:
      - {series: 'onceward_leases_lost_total{scope="payments"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardLeaseLost}
      - eval_time: 20m
        alertname: OncewardLeaseLost
        exp_alerts:
          - exp_labels: {severity: warning, scope: payments}
            exp_annotations: {summary: "A holder in payments lost its lease."}
  - interval: 1m
    input_series:
      - {series: 'onceward_oldest_stuck_seconds{scope="payments"}', values: 0+30x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardMessageStuck}
      - eval_time: 20m
        alertname: OncewardMessageStuck
        exp_alerts:
          - exp_labels: {severity: critical, scope: payments}
            exp_annotations: {summary: "A message in payments has been stuck for over 5 minutes."}
  - interval: 1m
    input_series:
      - {series: 'onceward_lock_acquire_duration_seconds_bucket{locker="stock", le="5"}', values: 0+10x9 90x20}
      - {series: 'onceward_lock_acquire_duration_seconds_bucket{locker="stock", le="15"}', values: 0+10x30}
      - {series: 'onceward_lock_acquire_duration_seconds_bucket{locker="stock", le="+Inf"}', values: 0+10x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardLockWait}
      - eval_time: 20m
        alertname: OncewardLockWait
        exp_alerts:
          - exp_labels: {severity: warning, locker: stock}
            exp_annotations: {summary: "Waits for locks of stock exceed 5 s."}
  - interval: 1m
    input_series:
      - {series: 'onceward_locks_held_too_long{locker="stock"}', values: 0x9 1x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardLockHeldTooLong}
      - eval_time: 20m
        alertname: OncewardLockHeldTooLong
        exp_alerts:
          - exp_labels: {severity: warning, locker: stock}
            exp_annotations: {summary: "A lock of stock is held too long, or has no expiry."}
  - interval: 1m
    input_series:
      - {series: 'onceward_job_due_timestamp_seconds{scope="jobs", name="settle"}', values: 60x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardJobOverdue}
      - eval_time: 20m
        alertname: OncewardJobOverdue
        exp_alerts:
          - exp_labels: {severity: warning, scope: jobs, name: settle}
            exp_annotations: {summary: "settle has not ended 15 minutes after its tick."}
  - interval: 1m
    input_series:
      - {series: 'onceward_job_ticks_total{scope="jobs", name="settle", result="failed"}', values: 0x9 1x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardJobFailed}
      - eval_time: 20m
        alertname: OncewardJobFailed
        exp_alerts:
          - exp_labels: {severity: critical, scope: jobs, name: settle}
            exp_annotations: {summary: "A tick of settle was given up."}
  - interval: 1m
    input_series:
      - {series: 'onceward_skipped_records_total{scope="payments"}', values: _x14 5x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardRecordsSkipped}
      - eval_time: 20m
        alertname: OncewardRecordsSkipped
        exp_alerts:
          - exp_labels: {severity: critical, scope: payments}
            exp_annotations: {summary: "Kafka deleted records before payments had settled them."}
  - interval: 1m
    input_series:
      - {series: 'onceward_outbox_oldest_seconds{name="paid"}', values: 0+30x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: OncewardOutboxStalled}
      - eval_time: 20m
        alertname: OncewardOutboxStalled
        exp_alerts:
          - exp_labels: {severity: critical, name: paid}
            exp_annotations: {summary: "A row of the outbox paid has waited for over 5 minutes."}
