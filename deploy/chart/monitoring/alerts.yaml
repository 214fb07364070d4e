groups:
  - name: kubebus
    rules:
      - alert: KubebusNoActiveBridge
        expr: absent(kubebus_shards{service="bridge"} > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No bridge is active, so no change reaches a service and no status is stored.
      - alert: KubebusShardsUnheld
        expr: sum by (service) (kubebus_shards{service!="gateway"}) < 16
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} holds {{ $value }} of its 16 shards; see kubebus ps."
      - alert: KubebusServiceGone
        expr: >-
          max by (service) (max_over_time(kubebus_shards[1h]))
          unless max by (service) (kubebus_shards)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} ran in the last hour, and has no replica now."
      - alert: KubebusNotReady
        expr: max by (service) (kubebus_problems) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.service }} is not ready; kubebus ps says why."
      - alert: KubebusFallingBehind
        expr: max by (service) (kubebus_queue_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Objects wait over a minute for {{ $labels.service }}; add replicas."
      - alert: KubebusReconcilesFailing
        expr: >-
          sum by (resource) (rate(kubebus_reconcile_duration_seconds_count{outcome="failed"}[5m]))
          / sum by (resource) (rate(kubebus_reconcile_duration_seconds_count[5m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most reconciles of {{ $labels.resource }} fail; see their conditions."
      - alert: KubebusRelisting
        expr: sum by (resource) (increase(kubebus_lists_total[15m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The bridge keeps listing {{ $labels.resource }}; see its log."
      - alert: KubebusRestartLoop
        expr: sum by (resource) (kubebus_restart_loops) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value }} of the {{ $labels.resource }} keep starting over; the service's log names
            them, and kubebus describe gives the cause.
      - alert: KubebusSlowNamespace
        expr: max by (resource, object_namespace) (kubebus_slow_reconcile_seconds) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Work on {{ $labels.resource }} in {{ or $labels.object_namespace "the cluster scope" }}
            takes {{ $value | humanizeDuration }}; check for a slow admission webhook.
      - alert: KubebusInvalidMessages
        # A series appears with its first message, which `increase` does not count.
        expr: >-
          sum by (stream) (increase(kubebus_invalid_messages_total[15m]) > 0
          or kubebus_invalid_messages_total unless kubebus_invalid_messages_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Invalid {{ $labels.stream }} messages arrive on NATS; the logs name their subjects."
      - alert: KubebusEventLoopBlocked
        expr: sum by (service) (rate(kubebus_event_loop_blocked_seconds_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Work blocks the event loop of {{ $labels.service }}; its log names the object."
      - alert: KubebusCPUStarved
        expr: max by (service) (rate(kubebus_cpu_starved_seconds_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            A replica of {{ $labels.service }} waits for CPU {{ $value | humanizePercentage }} of the
            time; raise its CPU request, or remove its limit.
      - alert: KubebusLeasesExpiring
        # For each replica, because one restart of NATS expires every lease once.
        expr: max by (service) (increase(kubebus_lease_expirations_total[15m])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A lease of {{ $labels.service }} keeps expiring; its log gives the cause."
