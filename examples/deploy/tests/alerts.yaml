# For `promtool test rules`.
rule_files: [../bombay/files/alerts.yaml]
tests:
  - name: a projection that an operator has paused is not reported as behind
    interval: 1m
    input_series:
      - { series: 'bombay_log_position{job="SERVICE"}', values: 1x70 }
      - { series: 'bombay_consumer_lag{job="SERVICE", consumer="paused"}', values: 20000x70 }
      - { series: 'bombay_consumer_paused{job="SERVICE", consumer="paused"}', values: 1x70 }
      - { series: 'bombay_consumer_lag{job="SERVICE", consumer="slow"}', values: 20000x70 }
      - { series: 'bombay_consumer_paused{job="SERVICE", consumer="slow"}', values: 0x70 }
    promql_expr_test:
      - expr: sum by (alertname, consumer) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="BombayConsumerBehind", consumer="slow"}', value: 1 }
          - { labels: '{alertname="BombayProjectionPaused", consumer="paused"}', value: 1 }
  - name: refusals are no failures, and another service's failures are not this one's
    interval: 1m
    input_series:
      - { series: 'bombay_log_position{job="SERVICE"}', values: 1x40 }
      - { series: 'bombay_commands_total{job="SERVICE", outcome="refused"}', values: 0+100x40 }
      - { series: 'bombay_commands_total{job="SERVICE", outcome="unknown"}', values: 0x20 0+50x20 }
      - { series: 'bombay_commands_total{job="other", outcome="unknown"}', values: 0+100x40 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: sum by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="BombayCommandsFailing", job="SERVICE"}', value: 1 }
  - name: a service without any node is reported
    interval: 1m
    input_series:
      - { series: 'bombay_log_position{job="other"}', values: 1x10 }
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="BombayNoNode"}', value: 1 }
