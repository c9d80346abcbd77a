# Prometheus alert rules for holdfast topologies.
groups:
  - name: holdfast
    rules:
      - alert: HoldfastDeadLetters
        expr: holdfast_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: {{ $labels.component }} has {{ $value }} dead letters. See holdfast dead list.'

      - alert: HoldfastStalled
        expr: >
          sum by (topology) (holdfast_pending) > 0
          and sum by (topology) (rate(holdfast_acked_total{kind="spout"}[5m])) == 0
          unless on (topology) holdfast_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }} has pending messages, and completes none.'

      - alert: HoldfastStoreRefusesWrites
        expr: rate(holdfast_store_errors_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }}: the pending store is refusing writes, so intake waits.'

      - alert: HoldfastBreakerOpen
        expr: holdfast_breaker_open == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: the dependency of {{ $labels.component }} is down.'

      - alert: HoldfastManyReplays
        expr: >
          sum by (topology) (rate(holdfast_replayed_total[5m]))
          > 0.1 * sum by (topology) (rate(holdfast_emitted_total{kind="spout"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }} replays more than a tenth of its messages.'

      - alert: HoldfastBoltSaturated
        expr: holdfast_capacity > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.topology }}: {{ $labels.component }} is the bottleneck. Give it more tasks.'
