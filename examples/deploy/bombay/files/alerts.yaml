# Prometheus rules for one service. The chart puts that service's job in place of SERVICE.
groups:
  - name: bombay
    rules:
      - alert: BombayNoNode
        expr: absent(bombay_log_position{job="SERVICE"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No node of {{ $labels.job }} answers.
          description: Read the logs of the containers `migrate` and `serve`.
      - alert: BombayDatabaseUnreachable
        expr: max by (job, database) (bombay_lease_age_seconds{job="SERVICE"}) > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A node of {{ $labels.job }} cannot renew its leases.
          description: It takes no commands until it reaches PostgreSQL again.
      - alert: BombayCommandsFailing
        expr: >-
          sum by (job) (rate(bombay_commands_total{job="SERVICE", outcome=~"not_sent|unknown"}[5m]))
          / sum by (job) (rate(bombay_commands_total{job="SERVICE"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of the commands of {{ $labels.job }} fail.
          description: The console's Commands view says which, and why. Refusals are not counted.
      - alert: BombayLogWentBack
        expr: sum by (job) (increase(bombay_rewinds_total{job="SERVICE"}[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: The log of {{ $labels.job }} has gone back.
          description: A restore or a failover has lost acknowledged commands. The console's overview says which positions.
      - alert: BombayConsumerStopped
        expr: min by (job, database, consumer) (bombay_consumer_up{job="SERVICE"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.consumer }} of {{ $labels.job }} has stopped or stalled."
          description: The console's Consumers view says why, and can resume it.
      - alert: BombayConsumerBehind
        expr: >-
          max by (job, database, consumer) (bombay_consumer_lag{job="SERVICE"}) > 10000
          unless max by (job, database, consumer) (bombay_consumer_paused{job="SERVICE"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} of {{ $labels.job }} is {{ $value }} positions behind."
          description: It is slower than the commands, or is being rebuilt.
      - alert: BombayProjectionPaused
        expr: max by (job, database, consumer) (bombay_consumer_paused{job="SERVICE"}) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} of {{ $labels.job }} has been paused for an hour."
          description: The console's Actions view says by whom.
      - alert: BombayTenantsStopped
        expr: max by (job, database, consumer) (bombay_consumer_tenants_stopped{job="SERVICE"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} of {{ $labels.job }} has stopped for some tenants."
          description: The console's Consumers view says why, and can resume it.
      - alert: BombayDeadLetters
        expr: max by (job, database) (bombay_dead_letters_stored{job="SERVICE"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} dead letters."
          description: Retry or discard them in the console.
      - alert: BombayDeadlinesOverdue
        expr: max by (job, database) (bombay_overdue_deadlines{job="SERVICE"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} deadlines of {{ $labels.job }} are overdue."
          description: A partition may have no holder, or a tenant may be suspended.
      - alert: BombayPeersUnreachable
        expr: bombay_peers_reachable{job="SERVICE"} < bombay_peers{job="SERVICE"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} cannot reach all other nodes."
          description: Its commands for their partitions fail. Check the certificates and the network policy.
      - alert: BombayCommitsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(bombay_commit_seconds_bucket{job="SERVICE"}[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One commit in a hundred of {{ $labels.job }} takes over a second.
          description: Look at the database's disk, its locks and its standby.
      - alert: BombayCertificateExpiring
        expr: bombay_certificate_expiry_timestamp_seconds{job="SERVICE"} - time() < 7 * 86400
        labels: { severity: warning }
        annotations:
          summary: The certificate of {{ $labels.instance }} of {{ $labels.job }} expires within a week.
          description: A node reads its certificate at its start, so renew the secret and then restart the pods.
