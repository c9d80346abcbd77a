rule_files: [../alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'holdfast_pending{topology="stuck", component="in", kind="spout"}', values: 5x20}
      - {series: 'holdfast_acked_total{topology="stuck", component="in", kind="spout"}', values: 9x20}
      - {series: 'holdfast_pending{topology="paused", component="in", kind="spout"}', values: 5x20}
      - {series: 'holdfast_acked_total{topology="paused", component="in", kind="spout"}', values: 9x20}
      - {series: 'holdfast_paused{topology="paused"}', values: 1x20}
      - {series: 'holdfast_pending{topology="busy", component="in", kind="spout"}', values: 5x20}
      - {series: 'holdfast_acked_total{topology="busy", component="in", kind="spout"}', values: 0+60x20}
      - {series: 'holdfast_store_errors_total{topology="stuck"}', values: 0+300x20}
      - {series: 'holdfast_store_errors_total{topology="busy"}', values: 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1x6}
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastStalled
        exp_alerts:
          - exp_labels: {topology: stuck, severity: critical}
            exp_annotations: {summary: 'stuck has pending messages, and completes none.'}
      - eval_time: 15m
        alertname: HoldfastStoreRefusesWrites
        exp_alerts:
          - exp_labels: {topology: stuck, severity: critical}
            exp_annotations: {summary: 'stuck: the pending store is refusing writes, so intake waits.'}
